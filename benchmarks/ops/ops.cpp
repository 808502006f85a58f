#include <fmt/core.h>

#include <algorithm>

#include "benchmarks/commands.hpp"
#include "benchmarks/ops/cases.hpp"
#include "benchmarks/ops/report.hpp"
#include "common/compute_options.hpp"
#include "quern/error.hpp"

namespace quern::bench {
namespace {

constexpr std::string_view planning = "overhead of planning 10000 nodes", launching = "overhead of running 100 steps";

struct OpsOptions {
    std::string filter;
    bool json = false, list = false, growth = false;
    programs::ComputeOptions compute;

    bool selects(std::string_view name) const {
        for (std::size_t at = 0; at <= filter.size();) {
            const std::string part = filter.substr(at, filter.find(',', at) - at);
            if (name.find(part) != std::string_view::npos) return true;
            at += part.size() + 1;
        }
        return false;
    }
};

std::vector<OpCase> cases_for(const Device& device, std::int64_t divisor = 1) {
    return op_cases({device.capabilities().kind == DeviceKind::cpu, divisor});
}

/// Times each case beside itself at a tenth of the size, both on the variant that a plan would choose.
void time_growth(const OpsOptions& options, const OpTimer& timer, const Device& device, OpsReport& report) {
    const std::vector<OpCase> whole = cases_for(device), tenths = cases_for(device, 10);
    bool has_timed = false;
    for (std::size_t i = 0; i < whole.size(); ++i) {
        if (!options.selects(whole[i].name) || whole[i].name == tenths[i].name) continue;
        report.add_growth(timer.time(timer.jobs_for(tenths[i]).at(0)), timer.time(timer.jobs_for(whole[i]).at(0)));
        has_timed = true;
    }
    if (!has_timed) throw programs::UsageError(fmt::format("no case that grows has '{}' in its name", options.filter));
    report.finish();
}

void time_jobs(const OpTimer& timer, const std::vector<Job>& jobs, const Device& device, OpsReport& report) {
    timer.build_ahead(jobs);
    const Limits limits = Limits::measure(device);
    report.add_limits(device.name(), limits);
    for (const Job& job : jobs) {
        try {
            report.add(timer.time(job), limits);
        } catch (const OutOfMemoryError& error) {
            fmt::print(stderr, "skipped {}: {}\n", job.op.name, error.what());
        }
    }
}

/// The op that computes a case's result, or the value that the result is a view of.
std::string last_op_of(const OpCase& op, const Device& device) {
    Graph graph;
    Operands operands(graph, device);
    op.build(operands);
    const auto& nodes = detail::data_of(graph).nodes;
    return std::find_if(nodes.rbegin(), nodes.rend(), [](const auto& node) { return !node.op->traits->view; })
        ->op->name;
}

void list_cases(const OpsOptions& options, const Device& device) {
    std::vector<OpCase> cases = cases_for(device);
    std::erase_if(cases, [&](const OpCase& op) { return !options.selects(op.name); });
    if (cases.empty()) throw programs::UsageError(fmt::format("no case has '{}' in its name", options.filter));
    fmt::print("{:<24}{}\n", "op", "case");
    for (const OpCase& op : cases) fmt::print("{:<23} {}\n", last_op_of(op, device), op.name);
}

void run_ops(const OpsOptions& options) {
    if (options.compute.profiling()) throw programs::UsageError("ops runs many plans; use --profile with llm");
    const Device device = options.compute.device();
    if (options.list) return list_cases(options, device);
    const OpTimer timer(device, options.compute.precision());
    OpsReport report(options.json);
    if (options.growth) return time_growth(options, timer, device, report);
    std::vector<Job> jobs;
    for (const OpCase& op : cases_for(device))
        for (Job& job : timer.jobs_for(op))
            if (options.selects(op.name + " " + job.variant)) jobs.push_back(std::move(job));
    if (jobs.empty() && !options.selects(planning) && !options.selects(launching))
        throw programs::UsageError(fmt::format("no case or variant has '{}' in its name", options.filter));

    if (!jobs.empty()) time_jobs(timer, jobs, device, report);
    if (options.selects(planning)) report.add_planning(planning, planning_seconds(device.capabilities(), 10'000));
    if (options.selects(launching)) report.add_launches(launching, launch_cost(device, 100));
    report.finish();
}

}  // namespace

void add_ops_command(programs::Command& program) {
    const auto options = std::make_shared<OpsOptions>();
    programs::Command command = program.subcommand("ops", "Time each op's variants beside the device's limits");
    command.option("FILTER", options->filter,
                   "Only the rows whose case or variant contains this, or one of a comma list");
    const auto json = command.flag("--json", options->json, "Print JSON");
    const auto growth =
        command.flag("--growth", options->growth, "Time each case at a tenth of its size too, and compare");
    command.flag("--list", options->list, "List the cases, and time nothing").excludes(json).excludes(growth);
    options->compute.declare_for_one_device(command);
    command.on_run([options] { run_ops(*options); });
}

}  // namespace quern::bench
