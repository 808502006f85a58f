// The side of a cluster's other ranks, which answer rank 0's requests with a site and a stage of their own.
#include "graph/src/distributed/fingerprint.hpp"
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

    Message answer(const Message& request) {
        switch (request.field<Request>("request")) {
            case Request::facts: {
                const Fingerprint own = fingerprint_of(data_of(graph_), checked_outputs(graph_, outputs_), options_);
                const Site::Facts facts = site_.facts();
                return {{{"graph", own.graph},
                         {"weights", own.weights},
                         {"device", facts.name},
                         {"memory_bytes", facts.memory_bytes},
                         {"buffer_bytes", facts.buffer_bytes}}};
            }
            case Request::adopt: {
                const auto buffer_bytes = request.field<std::int64_t>("buffer_bytes");
                flow_.emplace(data_of(graph_), checked_outputs(graph_, outputs_), buffer_bytes);
                return {{{"free_bytes", site_.adopt(*flow_, buffer_bytes)}}};
            }
            case Request::estimate: {
                sites_ = request.field<Assignment>("sites");
                if (!flow_ || sites_.size() != flow_->size()) break;
                const MemoryUse use = site_.estimate(sites_);
                return {{{"weights", use.weights}, {"state", use.state}, {"activations", use.activations}}};
            }
            case Request::build:
                for (const Piece& piece : flow_.value().pieces(sites_))
                    if (piece.site == rank_) stage_ = site_.build(piece);
                if (!stage_) break;
                return {{{"explanation", stage_->explain()}}};
            case Request::run: {
                if (!stage_) break;
                const Order order = order_in(request, data_of(graph_).symbols);
                stage_->begin(order, nullptr);
                return {.values = stage_->finish(order)};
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
        const Message request = Message::from_bytes(cluster.receive(0));
        if (request.field<Request>("request") == Request::stop) return;
        Message reply;
        try {
            reply = service.answer(request);
        } catch (const std::exception& error) {
            reply = failure_reply(error);
        }
        cluster.send(0, reply.to_bytes());
    }
}

}  // namespace quern
