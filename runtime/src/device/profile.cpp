#include "quern/profile.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <iomanip>
#include <map>
#include <nlohmann/json.hpp>
#include <set>
#include <sstream>

#include "runtime/src/os/os.hpp"

namespace quern {
namespace {

/// Quoted, and kept from being read as a formula by a spreadsheet.
std::string csv_text(const std::string& text) {
    const bool like_formula = !text.empty() && std::string_view("=+-@\t\r").find(text[0]) != std::string_view::npos;
    return (std::ostringstream() << std::quoted((like_formula ? "'" : "") + text, '"', '"')).str();
}

/// In billions a second.
double rate(double amount, std::int64_t nanoseconds) {
    return nanoseconds > 0 ? amount / static_cast<double>(nanoseconds) : 0;
}

double microseconds(std::int64_t nanoseconds) { return static_cast<double>(nanoseconds) / 1e3; }

}  // namespace

std::string Profile::summary(std::size_t lines) const {
    struct Total {
        std::string label;
        std::int64_t count = 0, nanoseconds = 0;
        double bytes = 0, flops = 0;
    };
    std::map<std::string, Total> by_label;
    std::int64_t busy = 0;
    for (const auto& record : records) {
        const std::string label =
            fmt::format("{} ({})  {}  {}", record.variant, record.kernel, record.ops, record.shapes);
        Total& total = by_label[label];
        total = {label, total.count + 1, total.nanoseconds + record.ended - record.started, total.bytes + record.bytes,
                 total.flops + record.flops};
        busy += record.ended - record.started;
    }
    std::vector<Total> totals;
    totals.reserve(by_label.size());
    for (auto& entry : by_label) totals.push_back(std::move(entry.second));
    std::ranges::stable_sort(totals, std::greater{}, &Total::nanoseconds);
    totals.resize(std::min(lines, totals.size()));

    std::string text =
        fmt::format("{} steps kept the device busy for {:.3f} ms\n{:>6} {:>7} {:>10} {:>8} {:>9}  step\n",
                    records.size(), microseconds(busy) / 1e3, "share", "count", "us each", "GB/s", "GFLOP/s");
    for (const auto& total : totals)
        text += fmt::format("{:5.1f}% {:7} {:10.1f} {:8.1f} {:9.0f}  {}\n",
                            100 * rate(static_cast<double>(total.nanoseconds), busy), total.count,
                            microseconds(total.nanoseconds) / static_cast<double>(total.count),
                            rate(total.bytes, total.nanoseconds), rate(total.flops, total.nanoseconds), total.label);
    return text;
}

void Profile::save_csv(const std::filesystem::path& path) const {
    std::string text =
        "run,step,ops,variant,kernel,shapes,groups,group_size,queued_ns,submitted_ns,started_ns,ended_ns,completed_ns,"
        "gb_per_s,gflop_per_s,stage\n";
    for (const auto& r : records)
        text += fmt::format("{},{},{},{},{},{},{},{},{},{},{},{},{},{:.3f},{:.3f},{}\n", r.run, r.step, csv_text(r.ops),
                            csv_text(r.variant), csv_text(r.kernel), csv_text(r.shapes), r.groups, r.group_size,
                            r.queued, r.submitted, r.started, r.ended, r.completed, rate(r.bytes, r.ended - r.started),
                            rate(r.flops, r.ended - r.started), r.stage);
    detail::write_file(path, text);
}

void Profile::save_trace(const std::filesystem::path& path) const {
    using nlohmann::json;
    constexpr int host = 1, device = 2;
    json events = json::array();
    std::set<std::int64_t> stages;
    for (const auto& r : records) stages.insert(r.stage);
    for (const std::int64_t stage : stages)
        for (const auto& [track, name] : {std::pair{host, "host"}, {device, "device"}})
            events.push_back(
                {{"ph", "M"}, {"name", "thread_name"}, {"pid", stage + 1}, {"tid", track}, {"args", {{"name", name}}}});
    for (const auto& r : records) {
        const json details{
            {"run", r.run}, {"step", r.step}, {"variant", r.variant}, {"kernel", r.kernel}, {"shapes", r.shapes}};
        const auto add = [&](int track, std::int64_t begin, std::int64_t end) {
            events.push_back({{"ph", "X"},
                              {"name", r.ops},
                              {"pid", r.stage + 1},
                              {"tid", track},
                              {"ts", microseconds(begin)},
                              {"dur", microseconds(end - begin)},
                              {"args", details}});
        };
        add(host, r.host_began, r.host_ended);
        add(device, r.started, r.ended);
    }
    detail::write_file(path, json{{"traceEvents", events}}.dump(-1, ' ', false, json::error_handler_t::replace));
}

}  // namespace quern
