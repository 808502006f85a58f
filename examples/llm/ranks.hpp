// What --mpi adds to the commands. Every rank runs the same one until its session starts.
#pragma once

#include <functional>
#include <quern/cluster.hpp>

namespace quern::llm {

/// This process's job, joined at the first call. It is left only at exit, so that a rank's error is printed before
/// the others learn of it and the launcher ends them all.
std::shared_ptr<Cluster> mpi_job();

/// Those of the first device, with the memory of all.
Capabilities pooled_capabilities(const std::vector<Device>& devices);

/// What rank 0's `choose` makes of all the devices, as if they were one with their memory together. `cluster` may be
/// null.
std::int64_t choose_for_all(const std::vector<Device>& devices, Cluster* cluster,
                            const std::function<std::int64_t(const Capabilities&)>& choose);

}  // namespace quern::llm
