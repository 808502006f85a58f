// Rank 0's side of a cluster: sites and stages that pass each call on to another rank.
#include <algorithm>
#include <numeric>
#include <utility>

#include "graph/src/distributed/fingerprint.hpp"
#include "graph/src/distributed/message.hpp"
#include "graph/src/distributed/site.hpp"
#include "quern/cluster.hpp"
#include "runtime/src/base/fail.hpp"
#include "runtime/src/base/logging.hpp"

namespace quern {
namespace detail {
namespace {

Message asking(Request request, nlohmann::json fields = nlohmann::json::object()) {
    fields["request"] = request;
    return {std::move(fields)};
}

/// A rank that is serving. It is let go when this ends.
class Server {
public:
    Server(std::shared_ptr<Cluster> cluster, int rank) : cluster_(std::move(cluster)), rank_(rank) {}
    Server(const Server&) = delete;
    Server& operator=(const Server&) = delete;
    ~Server() {
        try {
            if (owes_reply_) cluster_->receive(rank_);
            cluster_->send(rank_, asking(Request::stop).to_bytes());
        } catch (const std::exception& error) {
            log(LogLevel::info, "rank {} was not told to stop: {}", rank_, error.what());
        }
    }

    int rank() const { return rank_; }

    void tell(const Message& request) {
        cluster_->send(rank_, request.to_bytes());
        owes_reply_ = true;
    }

    Message reply() {
        owes_reply_ = false;
        Message reply = Message::from_bytes(cluster_->receive(rank_));
        throw_if_failure(reply, rank_);
        return reply;
    }

    Message ask(const Message& request) {
        tell(request);
        return reply();
    }

private:
    std::shared_ptr<Cluster> cluster_;
    int rank_;
    bool owes_reply_ = false;
};

class RemoteStage final : public Stage {
public:
    RemoteStage(std::shared_ptr<Server> server, std::vector<Symbol> symbols, std::string explanation)
        : server_(std::move(server)), symbols_(std::move(symbols)), explanation_(std::move(explanation)) {}

    void begin(const Order& order, const std::atomic<bool>* cancelled) override {
        if (cancelled != nullptr && *cancelled)
            fail<CancelledError>("the run was cancelled before the stage of rank {}", server_->rank());
        server_->tell(request_to_run(order, symbols_));
    }
    HostValues finish(const Order& /*order*/) override { return server_->reply().values; }
    std::string explain() const override { return fmt::format("On rank {}: {}", server_->rank(), explanation_); }

private:
    std::shared_ptr<Server> server_;
    std::vector<Symbol> symbols_;
    std::string explanation_;
};

class RemoteSite final : public Site {
public:
    RemoteSite(std::shared_ptr<Server> server, Fingerprint own) : server_(std::move(server)), own_(own) {}

    Facts facts() override {
        const Message reply = server_->ask(asking(Request::facts));
        if (reply.field<std::uint64_t>("graph") != own_.graph)
            fail<GraphError>("rank {} holds another graph than rank 0; all need the same model, options and sizes",
                             server_->rank());
        if (reply.field<std::uint64_t>("weights") != own_.weights)
            fail<GraphError>("rank {} holds other weights than rank 0, in a graph of the same shape", server_->rank());
        return {fmt::format("rank {}'s {}", server_->rank(), reply.field<std::string>("device")),
                reply.field<std::int64_t>("memory_bytes"), reply.field<std::int64_t>("buffer_bytes")};
    }

    std::int64_t adopt(const Flow& flow, std::int64_t buffer_bytes) override {
        flow_ = &flow;
        return server_->ask(asking(Request::adopt, {{"buffer_bytes", buffer_bytes}})).field<std::int64_t>("free_bytes");
    }

    MemoryUse estimate(const Assignment& sites) override {
        pieces_ = std::ranges::count(flow_->pieces(sites), server_->rank(), &Piece::site);
        if (pieces_ > 1)
            fail<GraphError>("compile: rank {} would have {} stages, but only rank 0 can have more than one",
                             server_->rank(), pieces_);
        const Message reply = server_->ask(asking(Request::estimate, {{"sites", sites}}));
        return {reply.field<std::int64_t>("weights"), reply.field<std::int64_t>("state"),
                reply.field<std::int64_t>("activations")};
    }

    void begin_building() override {
        if (pieces_ != 0) server_->tell(asking(Request::build));
    }

    std::unique_ptr<Stage> build(const Piece& piece) override {
        return std::make_unique<RemoteStage>(server_, piece.graph.symbols,
                                             server_->reply().field<std::string>("explanation"));
    }

private:
    std::shared_ptr<Server> server_;
    Fingerprint own_;
    const Flow* flow_ = nullptr;
    std::int64_t pieces_ = 0;
};

}  // namespace
}  // namespace detail

Plan compile(const Graph& graph, const std::vector<Value>& outputs, const Device& device,
             const std::shared_ptr<Cluster>& cluster, const CompileOptions& options) {
    using namespace detail;
    if (!cluster) throw ArgumentError("compile: the cluster is null");
    if (cluster->rank() != 0) fail<ArgumentError>("compile: only rank 0 compiles; rank {} must serve", cluster->rank());
    if (cluster->size() == 1) return compile(graph, outputs, std::vector{device}, options);

    // These come first, so that any error lets the other ranks go.
    std::vector<std::shared_ptr<Server>> servers;
    for (int rank = 1; rank < cluster->size(); ++rank) servers.push_back(std::make_shared<Server>(cluster, rank));
    const Fingerprint own = fingerprint_of(data_of(graph), checked_outputs(graph, outputs), options);

    std::vector<std::unique_ptr<Site>> sites;
    sites.push_back(std::make_unique<LocalSite>(0, device, options));
    for (const auto& server : servers) sites.push_back(std::make_unique<RemoteSite>(server, own));
    std::vector<int> order(servers.size());
    std::iota(order.begin(), order.end(), 1);
    order.push_back(0);
    return compile_on_sites(graph, outputs, sites, order, {}, options);
}

}  // namespace quern
