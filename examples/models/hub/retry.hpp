// When a request that failed is made again.
#pragma once

#include <chrono>
#include <optional>
#include <string>

namespace quern::llm::http {

struct Response;

/// How long one request may take.
struct Patience {
    /// All pauses together. The hub counts requests in windows of five minutes.
    std::chrono::seconds most_waiting{330};
    /// How long a request for headers, or for a body, may stand still. A mirror may first have to fetch the file
    /// itself.
    std::chrono::seconds head_timeout{120}, get_timeout{120};
};

/// The wait that the server asks for: in Retry-After, as seconds or a date, or in the hub's RateLimit.
std::optional<std::chrono::seconds> wait_asked_by(const Response& response);

/// The pauses between the tries of one request. Their number and lengths are the Python client's.
class Backoff {
public:
    explicit Backoff(const Patience& patience) : patience_(patience) {}

    /// Tells the user of `cause` and pauses, for at least `asked`. False, at once, if no further try is due.
    bool wait(const std::string& cause, std::chrono::seconds asked = {});

private:
    const Patience& patience_;
    int retries_ = 0;
    std::chrono::seconds usual_pause_{1}, waited_{0};
};

}  // namespace quern::llm::http
