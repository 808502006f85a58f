#pragma once

#include "graph/src/distributed/flow.hpp"
#include "graph/src/distributed/stage.hpp"
#include "graph/src/plan/planner.hpp"

namespace quern::detail {

/// A device on which stages can be built, in this process or in another.
class Site {
public:
    struct Facts {
        std::string name;
        std::int64_t memory_bytes = 0, buffer_bytes = 0;
    };

    Site() = default;
    Site(const Site&) = delete;
    Site& operator=(const Site&) = delete;
    virtual ~Site() = default;

    virtual Facts facts() = 0;
    /// Tells it the flow, which was made for this size of buffer and must outlive it. Gives the bytes that it has free.
    virtual std::int64_t adopt(const Flow& flow, std::int64_t buffer_bytes) = 0;
    /// What its pieces would take. It uploads nothing.
    virtual MemoryUse estimate(const Assignment& sites) = 0;
    /// Lets it start on the pieces of the last estimate, if it can do so by itself.
    virtual void begin_building() {}
    virtual std::unique_ptr<Stage> build(const Piece& piece) = 0;
};

class LocalSite final : public Site {
public:
    LocalSite(int number, Device device, CompileOptions options)
        : number_(number), device_(std::move(device)), options_(std::move(options)) {}

    Facts facts() override;
    std::int64_t adopt(const Flow& flow, std::int64_t buffer_bytes) override;
    MemoryUse estimate(const Assignment& sites) override;
    std::unique_ptr<Stage> build(const Piece& piece) override;

private:
    PlannerSettings settings() const;

    int number_;
    Device device_;
    CompileOptions options_;
    const Flow* flow_ = nullptr;
};

/// Cuts a graph for the sites, and builds it there.
///
/// `order` holds their numbers, from the one for the first stage on. A state that holds values stays on its device, if
/// that is among `devices`, which are those of the first sites.
Plan compile_on_sites(const Graph& graph, const std::vector<Value>& outputs,
                      const std::vector<std::unique_ptr<Site>>& sites, const std::vector<int>& order,
                      const std::vector<Device>& devices, const CompileOptions& options);

}  // namespace quern::detail
