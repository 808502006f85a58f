// The side of a cluster's other ranks, which answer rank 0's requests with a site and a stage of their own.
#include "graph/src/distributed/message.hpp"
#include "graph/src/distributed/site.hpp"
#include "quern/cluster.hpp"
#include "quern/error.hpp"

namespace quern {
namespace detail {
namespace {

class Service {
public:
    Service(const Graph& graph, const std::vector<Value>& outputs, const Device& device, int rank,
            const CompileOptions& options)
        : graph_(graph), outputs_(outputs), options_(options), rank_(rank), site_(rank, device, options) {}

    void answer(Request kind, Message& request, Message& reply) {
        switch (kind) {
            case Request::facts: {
                const Fingerprint own = fingerprint_of(graph_.data(), checked_outputs(graph_, outputs_), options_);
                const Site::Facts facts = site_.facts();
                reply.add(own.graph).add(own.weights).add(facts.name).add(facts.memory_bytes).add(facts.buffer_bytes);
                return;
            }
            case Request::adopt: {
                const std::int64_t buffer_bytes = request.number();
                flow_.emplace(graph_.data(), checked_outputs(graph_, outputs_), buffer_bytes);
                reply.add(site_.adopt(*flow_, buffer_bytes));
                return;
            }
            case Request::estimate: {
                sites_ = request.numbers();
                if (!flow_ || sites_.size() != flow_->size()) break;
                const MemoryUse use = site_.estimate(sites_);
                reply.add(use.weights).add(use.state).add(use.activations);
                return;
            }
            case Request::build:
                for (const Piece& piece : flow_.value().pieces(sites_))
                    if (piece.site == rank_) stage_ = site_.build(piece);
                if (!stage_) break;
                reply.add(stage_->explain());
                return;
            case Request::run: {
                if (!stage_) break;
                const Order order{request.bindings(graph_.data().symbols), request.values(), request.numbers()};
                stage_->begin(order, nullptr);
                reply.add(stage_->finish(order));
                return;
            }
            case Request::stop:
                break;
        }
        throw DeviceError("rank 0's request makes no sense; all must run the same version of one program");
    }

private:
    const Graph& graph_;
    const std::vector<Value>& outputs_;
    const CompileOptions& options_;
    int rank_;
    LocalSite site_;
    std::optional<Flow> flow_;
    Assignment sites_;
    std::unique_ptr<Stage> stage_;
};

}  // namespace
}  // namespace detail

void serve(const Graph& graph, const std::vector<Value>& outputs, const Device& device, Cluster& cluster,
           const CompileOptions& options) {
    using namespace detail;
    if (cluster.rank() == 0) throw ArgumentError("serve: rank 0 must compile, and only the others serve");
    Service service(graph, outputs, device, cluster.rank(), options);
    while (true) {
        Message request(cluster.receive(0)), reply = Message::success();
        const auto kind = static_cast<Request>(request.number());
        if (kind == Request::stop) return;
        try {
            service.answer(kind, request, reply);
        } catch (const std::exception& error) {
            reply = Message::failure(error);
        }
        cluster.send(0, reply.bytes());
    }
}

}  // namespace quern
