#include "graph/src/run/ready_chain.hpp"

#include <algorithm>
#include <bit>

#include "graph/src/plan/chains/lookahead.hpp"
#include "graph/src/plan/pace.hpp"

namespace quern::detail {
namespace {

/// As in a chain's skeleton. Base 0 is zero, then come the buffers, then the sizes.
struct Entry {
    std::int64_t constant = 0;
    std::uint32_t first_base = 0, second_base = 0;
};

class TableWriter {
public:
    explicit TableWriter(const Chain& chain) : chain_(chain) {}

    void add(const Size& size) {
        const auto base = 1 + chain_.shape.buffers + (std::ranges::find(chain_.sizes, size) - chain_.sizes.begin());
        entries.push_back(size.is_constant() ? Entry{size.value()} : Entry{0, static_cast<std::uint32_t>(base)});
    }

    void add(const Region& region, const Size& offset) {
        if (std::ranges::count(buffers, region.buffer) == 0) buffers.push_back(region.buffer);
        add(offset);
        entries.back().constant += region.offset;
        entries.back().second_base = 1 + std::ranges::find(buffers, region.buffer) - buffers.begin();
    }

    std::vector<Entry> entries;
    std::vector<Buffer> buffers;

private:
    const Chain& chain_;
};

/// As `Lookahead` in a chain's skeleton.
void add_lookahead(TableWriter& table, const StepList& list, const Chain& chain, std::size_t link,
                   const PlanMemory& memory) {
    const Lookahead& ahead = chain.lookaheads[link];
    // These have 32 bits each.
    std::vector<std::int64_t> numbers;
    const auto add_stretches = [&](const std::vector<Lookahead::Stretch>& stretches, std::size_t most) {
        for (const auto& [storage, offset, bytes] : stretches) {
            table.add(memory.region_of(list.storages[storage]), offset);
            numbers.push_back(bytes);
        }
        for (std::size_t i = stretches.size(); i < most; ++i) table.add(0), numbers.push_back(0);
    };
    add_stretches(ahead.blanks, Lookahead::most_blanks);
    add_stretches(ahead.prefetches, Lookahead::most_prefetches);
    const bool streams = list.steps[chain.first_step + link].launch.traits->streams_weights;
    numbers.push_back((ahead.watches ? 1 : 0) | (ends_round(chain, link) ? 2 : 0) | (streams ? 4 : 0));
    for (std::size_t i = 0; i < numbers.size(); i += 2) table.add(numbers[i] | numbers[i + 1] << 32);
}

}  // namespace

ReadyChain::ReadyChain(const StepList& list, const Chain& chain, Context& context, const Program& program)
    : list_(&list),
      chain_(&chain),
      groups_(context.capabilities().compute_units),
      kernel_(program, chain_entry_name),
      table_(context.allocate(static_cast<std::int64_t>(chain.shape.links * chain.shape.record_words * sizeof(Entry)),
                              "a table of steps")) {
    for (const Step& step : std::span(list.steps).subspan(chain.first_step, chain.shape.links))
        seconds_ += seconds_among_others(list.pace, step);
}

bool ReadyChain::waits_for_roll() const {
    return chain_->shape.calls_roll && list_->steps[chain_->first_step].must_not_stall;
}

void ReadyChain::bind(const PlanMemory& memory, const Queue& queue) {
    roll_ = memory.region_of(chain_->counters) + 4 * (std::ssize(chain_->kinds) + 1);
    TableWriter table(*chain_);
    for (std::int64_t link = 0; link < std::ssize(chain_->kinds); ++link) {
        const Launch& launch = list_->steps[chain_->first_step + link].launch;
        table.add(chain_->kinds[link]);
        const Chain::Place& place = chain_->places[link];
        table.add(place.first_group);
        table.add(launch.groups);
        table.add(memory.region_of(chain_->counters), 4 * (place.round + 1));
        table.add(place.groups_before);
        table.add(memory.region_of({Storage::Kind::fault}), 0);
        table.add(waits_for_roll() ? 0 : stall_code);
        for (const auto& [name, argument] : launch.arguments) {
            if (const auto* address = std::get_if<Address>(&argument))
                table.add(memory.region_of(list_->storages[address->storage]), address->offset);
            else if (const auto* size = std::get_if<Size>(&argument))
                table.add(*size);
            else
                table.add(std::bit_cast<std::uint32_t>(std::get<float>(argument)));
        }
        const bool looks_ahead = chain_->shape.chaining.looks_ahead;
        table.entries.resize((link + 1) * chain_->shape.record_words - (looks_ahead ? ChainShape::lookahead_words : 0));
        if (looks_ahead) add_lookahead(table, *list_, *chain_, link, memory);
    }
    usable_ = table.buffers.size() <= chain_->shape.buffers;
    if (!usable_) return;
    queue.write({table_}, std::as_bytes(std::span(table.entries)));
    kernel_.set(0, table_);
    table.buffers.resize(chain_->shape.buffers, table_);
    for (std::size_t i = 0; i < table.buffers.size(); ++i) kernel_.set(1 + i, table.buffers[i]);
}

void ReadyChain::set_sizes(std::span<const Binding> bindings) {
    for (std::size_t i = 0; i < chain_->sizes.size(); ++i)
        kernel_.set(1 + chain_->shape.buffers + i, evaluate(chain_->sizes[i], bindings));
}

void ReadyChain::launch_links(const Queue& queue, std::size_t first, std::size_t end, std::int64_t groups) {
    const std::size_t argument = 1 + chain_->shape.buffers + chain_->sizes.size();
    kernel_.set(argument, static_cast<std::int32_t>(first));
    kernel_.set(argument + 1, static_cast<std::int32_t>(end));
    queue.launch(kernel_, groups, chain_->shape.chaining.group_size);
}

void ReadyChain::launch_link_by_link(const Queue& queue, std::span<const Binding> bindings) {
    set_sizes(bindings);
    for (std::size_t link = 0; link < links(); ++link) {
        // Links that overlap have their own groups of the kernel. Others share them all.
        const Size own = chain_->places[link].first_group + list_->steps[first_step() + link].launch.groups;
        launch_links(queue, link, link + 1, chain_->shape.chaining.overlaps_links ? evaluate(own, bindings) : groups_);
    }
}

bool ReadyChain::launch(const Queue& queue, std::span<const Binding> bindings) {
    set_sizes(bindings);
    launch_links(queue, 0, links(), groups_);
    if (!waits_for_roll()) return true;
    std::int32_t roll = 0;
    queue.read(roll_, std::as_writable_bytes(std::span(&roll, 1)));
    if (roll < 0) queue.clear(roll_, sizeof roll);
    return roll >= 0;
}

}  // namespace quern::detail
