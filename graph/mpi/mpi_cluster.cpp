#include <mpi.h>

#include <algorithm>
#include <chrono>
#include <limits>
#include <thread>

#include "quern/cluster.hpp"
#include "runtime/src/base/fail.hpp"
#include "runtime/src/base/logging.hpp"
#include "runtime/src/os/fork.hpp"

namespace quern {
namespace {

using detail::fail;
using namespace std::chrono_literals;

/// Every rank says goodbye to all others before it ends, so that none waits for it in vain.
constexpr int data_tag = 1, goodbye_tag = 2;

void check_mpi(int status, std::string_view action) {
    if (status == MPI_SUCCESS) return;
    std::string reason(MPI_MAX_ERROR_STRING, '\0');
    int length = 0;
    MPI_Error_string(status, reason.data(), &length);
    fail<DeviceError>("{} failed: {}", action, reason.substr(0, length));
}

/// MPI's own waits spin, which would take a core from a rank that computes on the same machine. This spins for as
/// long as a GPU takes over a token, and then naps for a small share of the time that has passed.
template <class Test>
void poll_until(std::chrono::nanoseconds longest_nap, Test is_done) {
    for (const auto began = std::chrono::steady_clock::now(); !is_done();) {
        const std::chrono::nanoseconds waited = std::chrono::steady_clock::now() - began;
        if (waited < 2ms)
            std::this_thread::yield();
        else
            std::this_thread::sleep_for(std::min(waited / 64, longest_nap));
    }
}

class MpiCluster final : public Cluster {
public:
    MpiCluster() {
        int started = 0, ended = 0, threading = 0;
        MPI_Initialized(&started);
        MPI_Finalized(&ended);
        if (ended != 0) throw DeviceError("MPI has been ended in this process, and cannot start again");
        owns_mpi_ = started == 0;
        // A started run has a thread of its own.
        if (owns_mpi_) check_mpi(MPI_Init_thread(nullptr, nullptr, MPI_THREAD_SERIALIZED, &threading), "starting MPI");
        check_mpi(MPI_Comm_dup(MPI_COMM_WORLD, &ranks_), "joining the other ranks");
        MPI_Comm_set_errhandler(ranks_, MPI_ERRORS_RETURN);
        MPI_Comm_rank(ranks_, &rank_);
        MPI_Comm_size(ranks_, &size_);
        has_left_.resize(size_);
    }
    MpiCluster(const MpiCluster&) = delete;
    MpiCluster& operator=(const MpiCluster&) = delete;

    ~MpiCluster() override {
        if (detail::is_forked_child()) return;
        int ended = 0;
        MPI_Finalized(&ended);
        if (ended != 0) return;
        try {
            leave();
        } catch (const std::exception& error) {
            // Without MPI_Finalize, the launcher ends the other ranks when this one exits.
            detail::log(LogLevel::warning, "{}", error.what());
        }
    }

    int rank() const override { return rank_; }
    int size() const override { return size_; }

    void send(int to, std::span<const std::byte> message) override {
        check_present(to);
        if (message.size() > std::numeric_limits<int>::max())
            fail<ArgumentError>("a message of {} bytes is more than MPI can carry", message.size());
        complete(post(to, data_tag, message));
    }

    std::vector<std::byte> receive(int from) override {
        check_present(from);
        std::vector<std::byte> message = take(from);
        check_present(from);
        return message;
    }

private:
    void check_present(int other) const {
        if (other < 0 || other >= size_ || other == rank_)
            fail<ArgumentError>("rank {} of {} cannot talk to rank {}", rank_, size_, other);
        if (has_left_[other]) fail<DeviceError>("rank {} cannot go on, since rank {} has left the job", rank_, other);
    }

    MPI_Request post(int to, int tag, std::span<const std::byte> message) const {
        MPI_Request request = MPI_REQUEST_NULL;
        check_mpi(MPI_Isend(message.data(), static_cast<int>(message.size()), MPI_BYTE, to, tag, ranks_, &request),
                  "sending to another rank");
        return request;
    }

    static void complete(MPI_Request request) {
        // A long message moves only while its sender polls.
        poll_until(1us, [&] {
            int done = 0;
            check_mpi(MPI_Test(&request, &done, MPI_STATUS_IGNORE), "sending to another rank");
            return done != 0;
        });
    }

    std::vector<std::byte> take(int from) {
        MPI_Status status;
        poll_until(5ms, [&] {
            int arrived = 0;
            check_mpi(MPI_Iprobe(from, MPI_ANY_TAG, ranks_, &arrived, &status), "waiting for another rank");
            return arrived != 0;
        });
        int bytes = 0;
        MPI_Get_count(&status, MPI_BYTE, &bytes);
        std::vector<std::byte> message(bytes);
        check_mpi(
            MPI_Recv(message.data(), bytes, MPI_BYTE, status.MPI_SOURCE, status.MPI_TAG, ranks_, MPI_STATUS_IGNORE),
            "receiving from another rank");
        if (status.MPI_TAG == goodbye_tag) has_left_[status.MPI_SOURCE] = true;
        return message;
    }

    void leave() {
        std::vector<MPI_Request> goodbyes;
        for (int other = 0; other < size_; ++other)
            if (other != rank_) goodbyes.push_back(post(other, goodbye_tag, {}));
        // A rank that is sending cannot go on until its message has been taken.
        while (std::count(has_left_.begin(), has_left_.end(), true) < size_ - 1) take(MPI_ANY_SOURCE);
        std::ranges::for_each(goodbyes, complete);
        MPI_Comm_free(&ranks_);
        if (owns_mpi_) MPI_Finalize();
    }

    bool owns_mpi_ = false;
    MPI_Comm ranks_ = MPI_COMM_NULL;
    int rank_ = 0, size_ = 1;
    std::vector<bool> has_left_;
};

}  // namespace

std::shared_ptr<Cluster> join_mpi() { return std::make_shared<MpiCluster>(); }

}  // namespace quern
