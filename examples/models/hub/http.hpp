// HTTP and HTTPS through libcurl, which reads the proxy variables itself.
#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <quern/error.hpp>
#include <string>

namespace quern::llm {

/// The hub could not be reached, or did not give what was asked of it.
class DownloadError : public Error {
public:
    using Error::Error;
};

namespace http {

/// How long one request may take.
struct Patience {
    /// All pauses together. The hub counts requests in windows of five minutes.
    std::chrono::seconds most_waiting{330};
    /// How long a request for headers, or for a body, may stand still. A mirror may first have to fetch the file
    /// itself.
    std::chrono::seconds head_timeout{120}, get_timeout{120};
};

struct Request {
    std::string url;
    /// Sent as a bearer token, and only to the scheme, host and port of `url`.
    std::string token{};
    std::int64_t first_byte = 0;
    Patience patience{};
};

struct Response {
    long status = 0;
    /// With names in lower case.
    std::map<std::string, std::string> headers{};
    /// Where a redirect leads.
    std::string location{};

    /// Empty if it is missing.
    std::string header(const std::string& name) const { return headers.contains(name) ? headers.at(name) : ""; }
    /// As "answered 503 for config.json".
    std::string refusal_of(const std::string& file) const;
};

/// The wait that the server asks for: in Retry-After, as seconds or a date, or in the hub's RateLimit.
std::optional<std::chrono::seconds> wait_asked_by(const Response& response);

/// Takes a part of a body that has status 200 or 206. It may throw.
using Receiver = std::function<void(const Response& response, std::string_view bytes)>;

/// With percent signs for all but slashes and what an address may hold as it is.
std::string escaped_path(const std::string& path);

// Both try again after 408, 429, 5xx, or a connection that broke before any of the body had come.

/// Follows redirects within the site, and returns one that leads away from it.
Response head(const Request& request);
/// Follows all redirects.
Response get(const Request& request, const Receiver& receive);

}  // namespace http
}  // namespace quern::llm
