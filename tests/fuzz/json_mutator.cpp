// Changes an input that is JSON as a tree, most of the time. Changed bytes would seldom get past the JSON parser.
#include <algorithm>
#include <cstdint>
#include <nlohmann/json.hpp>
#include <random>

extern "C" std::size_t LLVMFuzzerMutate(std::uint8_t* data, std::size_t size, std::size_t room);

namespace {

using nlohmann::json;

class TreeMutator {
public:
    explicit TreeMutator(unsigned seed) : random_(seed) {}

    std::size_t below(std::size_t end) { return random_() % end; }

    void change(json& root) {
        json& part = any_part(root);
        if (const std::size_t way = below(8); way == 0)
            part = json(any_part(root));
        else if (way == 1)
            part = json::parse(R"([null, true, 0.5, -1e308, "", "n", [], {}, 18446744073709551615])")[below(9)];
        else if (way < 5 && part.is_number_unsigned())
            change_size(root, part);
        else if (part.is_number())
            part = changed(part.is_number_integer() ? part.get<std::uint64_t>() : 0);
        else if (part.is_boolean())
            part = !part.get<bool>();
        else if (part.is_string())
            part = changed(part.get<std::string>());
        else if (part.is_structured() && !part.empty())
            change_entries(part);
    }

private:
    /// By a walk from the root, so that a long list does not draw all the changes.
    json& any_part(json& root) {
        json* part = &root;
        while (part->is_structured() && !part->empty() && (part == &root || below(8) != 0)) part = &*any_entry(*part);
        return *part;
    }
    json::iterator any_entry(json& container) {
        return std::next(container.begin(), static_cast<std::ptrdiff_t>(below(container.size())));
    }

    /// A size stands in several shapes, which are refused unless they change together.
    void change_size(json& root, json& size) {
        const json old_size = size;
        const std::int64_t new_size = changed(size.get<std::uint64_t>());
        size = new_size;
        replace_all(root, old_size, new_size);
    }
    static void replace_all(json& part, const json& old_size, std::int64_t new_size) {
        if (!part.is_structured()) return;
        for (const auto& [key, entry] : part.items()) {
            if (key == "shape" && entry.is_array())
                std::replace(entry.begin(), entry.end(), old_size, json(new_size));
            else
                replace_all(entry, old_size, new_size);
        }
    }

    void change_entries(json& container) {
        const auto entry = any_entry(container);
        if (below(2) == 0)
            container.erase(entry);
        else if (const json copy = *entry; container.is_array())
            container.insert(any_entry(container), copy);
        else
            container[changed(entry.key())] = copy;
    }

    /// Near the old number, small, or near a power of two.
    std::int64_t changed(std::uint64_t number) {
        const std::size_t way = below(3);
        const std::uint64_t centre = way == 0 ? number : way == 1 ? 1 : std::uint64_t{1} << below(64);
        return static_cast<std::int64_t>(centre + below(5) - 2);
    }

    static std::string changed(std::string text) {
        const std::size_t size = text.size();
        text.resize(2 * size + 16);
        text.resize(LLVMFuzzerMutate(reinterpret_cast<std::uint8_t*>(text.data()), size, text.size()));
        return text;
    }

    std::minstd_rand random_;
};

}  // namespace

extern "C" std::size_t LLVMFuzzerCustomMutator(std::uint8_t* data, std::size_t size, std::size_t room, unsigned seed) {
    TreeMutator mutator(seed);
    if (mutator.below(5) != 0) {
        if (json root = json::parse(data, data + size, nullptr, false); root.is_object()) {
            mutator.change(root);
            const std::string text = root.dump(-1, ' ', false, json::error_handler_t::replace);
            if (text.size() <= room) return std::ranges::copy(text, data).out - data;
        }
    }
    return LLVMFuzzerMutate(data, size, room);
}
