// A cluster whose ranks are threads.
#pragma once

#include <condition_variable>
#include <deque>
#include <future>
#include <map>
#include <utility>

#include "quern/cluster.hpp"
#include "tests/support/device_lists.hpp"

namespace quern::test {

struct Mailboxes {
    std::mutex mutex;
    std::condition_variable changed;
    std::map<std::pair<int, int>, std::deque<std::vector<std::byte>>> letters;
};

class ThreadCluster final : public Cluster {
public:
    ThreadCluster(Mailboxes& mail, int rank) : mail_(mail), rank_(rank) {}

    int rank() const override { return rank_; }
    int size() const override { return 3; }
    void send(int to, std::span<const std::byte> message) override {
        calls += ">" + std::to_string(to);
        const std::scoped_lock lock(mail_.mutex);
        mail_.letters[{rank_, to}].emplace_back(message.begin(), message.end());
        mail_.changed.notify_all();
    }
    std::vector<std::byte> receive(int from) override {
        calls += "<" + std::to_string(from);
        std::unique_lock lock(mail_.mutex);
        auto& box = mail_.letters[{from, rank_}];
        mail_.changed.wait(lock, [&] { return !box.empty(); });
        std::vector<std::byte> message = std::move(box.front());
        box.pop_front();
        return message;
    }

    /// ">1" for each message to rank 1, and "<1" for each wait for one from it.
    std::string calls;

private:
    Mailboxes& mail_;
    int rank_;
};

/// Three ranks, whose stages go on `devices` in that order. It ends when the two that serve have returned.
class ThreadJob {
public:
    explicit ThreadJob(const std::function<void(const Device&, const std::shared_ptr<Cluster>&)>& serve_as,
                       const std::vector<Device>& devices = device_lists().back().devices)
        : device_(devices[2]) {
        for (int rank = 1; rank < 3; ++rank)
            servers_.push_back(std::async(std::launch::async, serve_as, devices[rank - 1],
                                          std::make_shared<ThreadCluster>(mail_, rank)));
    }

    /// These three are rank 0's.
    Plan compile(const Graph& graph, const std::vector<Value>& outputs, const CompileOptions& options = {}) const {
        return quern::compile(graph, outputs, device_, cluster_, options);
    }
    const Device& device() const { return device_; }
    const std::shared_ptr<ThreadCluster>& cluster() const { return cluster_; }

private:
    Device device_;
    Mailboxes mail_;
    std::shared_ptr<ThreadCluster> cluster_ = std::make_shared<ThreadCluster>(mail_, 0);
    std::vector<std::future<void>> servers_;
};

}  // namespace quern::test
