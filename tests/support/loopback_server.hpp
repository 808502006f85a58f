#pragma once

#include <httplib.h>

#include <utility>

namespace quern::test {

/// An HTTP server on a free port of 127.0.0.1, which answers one request at a time, exactly as its handler says.
class LoopbackServer {
public:
    using Request = httplib::Request;
    struct Reply {
        int status = 200;
        std::map<std::string, std::string> headers{};
        std::string body{};
        /// The connection closes after this much of the body.
        std::size_t cut_after = std::string::npos;
    };

    explicit LoopbackServer(std::function<Reply(const Request&)> handler) {
        server_.Get(".*", [this, handler = std::move(handler)](const Request& request, httplib::Response& response) {
            const std::scoped_lock lock(mutex_);
            send(handler(requests_.emplace_back(request)), response);
            // Otherwise the library would cut the body to the range again.
            const_cast<Request&>(request).ranges.clear();
        });
        // By default a port may be shared with another server.
        server_.set_socket_options([](socket_t) {});
        const int port = server_.bind_to_any_port("127.0.0.1");
        if (port < 0) throw std::runtime_error("cannot listen on the loopback interface");
        url_ = "http://127.0.0.1:" + std::to_string(port);
        thread_ = std::jthread([this] { server_.listen_after_bind(); });
        // Until then it cannot be stopped.
        while (!server_.is_running()) std::this_thread::yield();
    }
    ~LoopbackServer() { server_.stop(); }

    const std::string& url() const { return url_; }
    /// The requests since the last call.
    std::vector<Request> take_requests() {
        const std::scoped_lock lock(mutex_);
        return std::exchange(requests_, {});
    }

private:
    static void send(const Reply& reply, httplib::Response& response) {
        response.status = reply.status;
        response.headers.insert(reply.headers.begin(), reply.headers.end());
        if (reply.cut_after >= reply.body.size()) return response.set_content(reply.body, "application/octet-stream");
        const auto write_and_hang_up = [reply](std::size_t, std::size_t, httplib::DataSink& sink) {
            sink.write(reply.body.data(), reply.cut_after);
            return false;
        };
        response.set_content_provider(reply.body.size(), "application/octet-stream", write_and_hang_up);
    }

    httplib::Server server_;
    std::string url_;
    std::mutex mutex_;
    std::vector<Request> requests_;
    std::jthread thread_;
};

}  // namespace quern::test
