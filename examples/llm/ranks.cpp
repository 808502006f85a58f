#include "llm/ranks.hpp"

#include <algorithm>
#include <array>
#include <quern/error.hpp>

namespace quern::llm {
namespace {

template <std::size_t count>
std::array<std::int64_t, count> receive_numbers(Cluster& cluster, int from) {
    const std::vector<std::byte> message = cluster.receive(from);
    std::array<std::int64_t, count> numbers{};
    if (message.size() != sizeof numbers) throw DeviceError("all ranks must run the same command of quern-llm");
    std::ranges::copy(message, std::as_writable_bytes(std::span(numbers)).begin());
    return numbers;
}

void send_numbers(Cluster& cluster, int to, const std::vector<std::int64_t>& numbers) {
    cluster.send(to, std::as_bytes(std::span(numbers)));
}

void add_to_pool(Capabilities& pool, const std::array<std::int64_t, 2>& memory_and_allocation) {
    pool.memory_bytes += memory_and_allocation[0];
    pool.max_allocation_bytes = std::min(pool.max_allocation_bytes, memory_and_allocation[1]);
}

}  // namespace

std::shared_ptr<Cluster> mpi_job() {
    static const std::shared_ptr<Cluster> job = join_mpi();
    // Callers do not own it, since a serving rank exits without unwinding their frames.
    return {std::shared_ptr<void>(), job.get()};
}

Capabilities pooled_capabilities(const std::vector<Device>& devices) {
    Capabilities pool = devices.front().capabilities();
    for (const Device& device : std::span(devices).subspan(1))
        add_to_pool(pool, {device.capabilities().memory_bytes, device.capabilities().max_allocation_bytes});
    return pool;
}

std::int64_t choose_for_all(const std::vector<Device>& devices, Cluster* cluster,
                            const std::function<std::int64_t(const Capabilities&)>& choose) {
    Capabilities pool = pooled_capabilities(devices);
    if (cluster == nullptr) return choose(pool);

    if (cluster->rank() != 0) {
        send_numbers(*cluster, 0, {pool.memory_bytes, pool.max_allocation_bytes});
        return receive_numbers<1>(*cluster, 0)[0];
    }
    for (int rank = 1; rank < cluster->size(); ++rank) add_to_pool(pool, receive_numbers<2>(*cluster, rank));
    const std::int64_t choice = choose(pool);
    for (int rank = 1; rank < cluster->size(); ++rank) send_numbers(*cluster, rank, {choice});
    return choice;
}

}  // namespace quern::llm
