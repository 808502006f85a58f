// Plans whose stages run in several processes. Every rank builds the same graph. Rank 0 compiles it and uses the plan
// as any other, and the rest serve.
#pragma once

#include "quern/plan.hpp"

namespace quern {

/// Processes that can send each other messages, on machines with one byte order. `join_mpi` makes one, and an app may
/// bring its own. It is used by one thread and one plan at a time, and by the app when no plan uses it.
class Cluster {
public:
    Cluster() = default;
    Cluster(const Cluster&) = delete;
    Cluster& operator=(const Cluster&) = delete;
    virtual ~Cluster() = default;

    /// This process's number, from 0.
    virtual int rank() const = 0;
    /// The number of processes.
    virtual int size() const = 0;
    /// Sends to another rank, and may wait until it is received. Messages from one rank arrive in order.
    virtual void send(int to, std::span<const std::byte> message) = 0;
    /// Waits for a message. Throws a DeviceError if that rank has gone.
    virtual std::vector<std::byte> receive(int from) = 0;
};

/// The ranks of this process's MPI job. It is in the library `quern::mpi`, and throws a DeviceError if that was built
/// without MPI. Unless the app has started MPI, it does so, and its destructor ends it once all ranks have got there.
std::shared_ptr<Cluster> join_mpi();

/// On rank 0: `compile`, with a stage on each rank's device. Rank 0 takes the last, so that outputs need not travel.
/// A state lives in the tensor of the rank that uses it. Another rank's error is thrown here, with its number.
Plan compile(const Graph& graph, const std::vector<Value>& outputs, const Device& device,
             const std::shared_ptr<Cluster>& cluster, const CompileOptions& options = {});

/// On the other ranks: runs a stage for rank 0, and returns when its plan is destroyed or has failed to compile.
void serve(const Graph& graph, const std::vector<Value>& outputs, const Device& device, Cluster& cluster,
           const CompileOptions& options = {});

}  // namespace quern
