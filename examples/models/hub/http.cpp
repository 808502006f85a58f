#include "models/hub/http.hpp"

#include <curl/curl.h>
#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <ctime>
#include <memory>
#include <span>
#include <thread>

#include "common/strings.hpp"
#include "models/hub/settings.hpp"

namespace quern::llm::http {
namespace {

using std::chrono::seconds;

constexpr int max_redirects = 10;
constexpr long connect_seconds = 15;

template <class T>
using Owned = std::unique_ptr<T, void (*)(T*)>;

/// The server was reached, but the connection failed before any of the body had come.
class BrokenConnection : public DownloadError {
public:
    using DownloadError::DownloadError;
};

/// As "https://huggingface.co:443".
std::string site_of(const std::string& url) {
    const Owned<CURLU> parsed(curl_url(), curl_url_cleanup);
    if (curl_url_set(parsed.get(), CURLUPART_URL, url.c_str(), 0) != CURLUE_OK)
        throw DownloadError(fmt::format("'{}' is not a URL", url));
    const auto part = [&](CURLUPart which) {
        char* text = nullptr;
        curl_url_get(parsed.get(), which, &text, CURLU_DEFAULT_PORT);
        std::string copy = text == nullptr ? "" : text;
        curl_free(text);
        return copy;
    };
    return fmt::format("{}://{}:{}", part(CURLUPART_SCHEME), part(CURLUPART_HOST), part(CURLUPART_PORT));
}

/// One request and its answer, as libcurl's callback sees them.
struct Exchange {
    CURL* curl;
    const Receiver& receive;
    Response response{};
    /// An exception must not pass through libcurl, so it waits here.
    std::exception_ptr failure{};
    bool has_passed_on_bytes = false;

    /// Those of a proxy's answer to CONNECT are left out.
    void take_headers() {
        curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &response.status);
        constexpr int last_request = -1;
        for (curl_header* header = nullptr; (header = curl_easy_nextheader(curl, CURLH_HEADER, last_request, header));)
            response.headers[programs::lower_case(header->name)] = programs::trim(header->value);
    }
};

std::size_t take_body(char* bytes, std::size_t /*one*/, std::size_t count, void* user_data) noexcept {
    auto& exchange = *static_cast<Exchange*>(user_data);
    try {
        if (exchange.response.status == 0) exchange.take_headers();
        if (exchange.response.status != 200 && exchange.response.status != 206) return count;
        exchange.has_passed_on_bytes = true;
        exchange.receive(exchange.response, {bytes, count});
        return count;
    } catch (...) {
        exchange.failure = std::current_exception();
        return 0;
    }
}

/// The curl program reads these variables, but the library does not.
void trust_certificates(CURL* curl) {
    const std::string bundle = first_variable({"CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE", "SSL_CERT_FILE"});
    const std::string folder = first_variable({"SSL_CERT_DIR"});
    if (!bundle.empty()) curl_easy_setopt(curl, CURLOPT_CAINFO, bundle.c_str());
    if (!folder.empty()) curl_easy_setopt(curl, CURLOPT_CAPATH, folder.c_str());
}

/// A host that cannot be found or reached is no such case: with no network, waiting would only delay the answer.
bool may_pass(CURL* curl, CURLcode result) {
    long bytes_sent = 0;
    curl_easy_getinfo(curl, CURLINFO_REQUEST_SIZE, &bytes_sent);
    return (result == CURLE_OPERATION_TIMEDOUT && bytes_sent > 0) || result == CURLE_GOT_NOTHING ||
           result == CURLE_SEND_ERROR || result == CURLE_RECV_ERROR || result == CURLE_PARTIAL_FILE ||
           result == CURLE_HTTP2 || result == CURLE_HTTP2_STREAM;
}

/// Follows no redirect. Without a receiver, it asks only for the headers.
Response send(const Request& request, const Receiver& receive) {
    const std::string site = site_of(request.url);
    const Owned<CURL> handle(curl_easy_init(), curl_easy_cleanup);
    if (!handle) throw DownloadError("libcurl could not start");
    CURL* curl = handle.get();
    Exchange exchange{curl, receive};
    std::array<char, CURL_ERROR_SIZE> reason{};

    curl_easy_setopt(curl, CURLOPT_URL, request.url.c_str());
    curl_easy_setopt(curl, CURLOPT_PROTOCOLS_STR, "http,https");
    curl_easy_setopt(curl, CURLOPT_USERAGENT, "quern");
    curl_easy_setopt(curl, CURLOPT_NOBODY, receive ? 0L : 1L);
    curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, connect_seconds);
    curl_easy_setopt(curl, CURLOPT_LOW_SPEED_LIMIT, 1L);
    const auto timeout = receive ? request.patience.get_timeout : request.patience.head_timeout;
    curl_easy_setopt(curl, CURLOPT_LOW_SPEED_TIME, static_cast<long>(timeout.count()));
    curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, reason.data());
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, &take_body);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, &exchange);
    trust_certificates(curl);
    if (request.first_byte > 0) curl_easy_setopt(curl, CURLOPT_RANGE, fmt::format("{}-", request.first_byte).c_str());
    if (!request.token.empty()) {
        curl_easy_setopt(curl, CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
        curl_easy_setopt(curl, CURLOPT_XOAUTH2_BEARER, request.token.c_str());
    }

    const CURLcode result = curl_easy_perform(curl);
    if (exchange.failure) std::rethrow_exception(exchange.failure);
    if (result != CURLE_OK) {
        const std::string message = fmt::format("the connection to {} failed: {}", site,
                                                reason.front() != '\0' ? reason.data() : curl_easy_strerror(result));
        if (!exchange.has_passed_on_bytes && may_pass(curl, result)) throw BrokenConnection(message);
        throw DownloadError(message);
    }
    exchange.take_headers();
    const char* location = nullptr;
    curl_easy_getinfo(curl, CURLINFO_REDIRECT_URL, &location);
    if (location != nullptr) exchange.response.location = location;
    return std::move(exchange.response);
}

Response follow(Request request, const Receiver& receive) {
    const std::string site = site_of(request.url);
    for (int redirects = 0; redirects <= max_redirects; ++redirects) {
        Response response = send(request, receive);
        if (response.location.empty()) return response;
        if (site_of(response.location) != site) {
            if (!receive) return response;
            request.token.clear();
        }
        request.url = response.location;
    }
    throw DownloadError(fmt::format("{} redirects more than {} times", site, max_redirects));
}

/// Each try starts at the first address, since the one that it redirects to may have expired. The number of tries and
/// the pauses between them are the Python client's.
Response persist(const Request& request, const Receiver& receive) {
    constexpr int most_retries = 5, longest_usual_pause = 8;
    seconds waited{0};
    for (int retries = 0;; ++retries) {
        const auto pause_for_retry = [&](const std::string& cause, seconds asked) {
            const seconds pause = std::max(seconds(std::min(1 << retries, longest_usual_pause)), asked);
            if (retries == most_retries || pause > request.patience.most_waiting - waited) return false;
            fmt::print(stderr, "{}; trying again in {} s\n", cause, pause.count());
            std::this_thread::sleep_for(pause);
            waited += pause;
            return true;
        };
        try {
            Response response = follow(request, receive);
            const bool may_improve = response.status == 408 || response.status == 429 || response.status / 100 == 5;
            if (!may_improve || !pause_for_retry(fmt::format("the server answered {}", response.status),
                                                 wait_asked_by(response).value_or(seconds(0))))
                return response;
        } catch (const BrokenConnection& error) {
            if (!pause_for_retry(error.what(), seconds(0))) throw;
        }
    }
}

std::optional<seconds> seconds_in(std::string_view text) {
    if (text.empty() || text.find_first_not_of("0123456789") != std::string_view::npos) return std::nullopt;
    return seconds(programs::parse_integer<seconds::rep>(text).value_or(seconds::max().count()));
}

/// A parameter of a header such as `"resolvers";r=0;t=55`.
std::optional<seconds> rate_limit_parameter(std::string_view header, std::string_view name) {
    const std::vector<std::string_view> parts = programs::split(header, ';');
    for (const std::string_view part : std::span(parts).subspan(1)) {
        const std::string_view parameter = part.substr(0, part.find(','));
        const std::size_t equals = parameter.find('=');
        if (equals != std::string_view::npos && programs::trim(parameter.substr(0, equals)) == name)
            return seconds_in(programs::trim(parameter.substr(equals + 1)));
    }
    return std::nullopt;
}

}  // namespace

std::optional<seconds> wait_asked_by(const Response& response) {
    const std::string limit = response.header("ratelimit"), retry_after = response.header("retry-after");
    if (response.status == 429 && rate_limit_parameter(limit, "r") == seconds(0))
        if (const auto reset = rate_limit_parameter(limit, "t")) return reset;
    if (const auto delay = seconds_in(retry_after)) return delay;
    if (const std::time_t then = curl_getdate(retry_after.c_str(), nullptr); then >= 0) {
        // By the server's own clock, if it tells the time.
        const std::time_t now = curl_getdate(response.header("date").c_str(), nullptr);
        return seconds(std::max<std::time_t>(then - (now >= 0 ? now : std::time(nullptr)), 0));
    }
    return std::nullopt;
}

std::string Response::refusal_of(const std::string& file) const {
    std::string text =
        fmt::format("answered {} for {}{}", status, file, status == 429 ? ", which means too many requests" : "");
    if (const auto wait = wait_asked_by(*this); wait && (status == 429 || status == 503))
        text += fmt::format("; try again in {} s", wait->count());
    return text;
}

std::string escaped_path(const std::string& path) {
    const std::unique_ptr<char, void (*)(void*)> escaped(curl_easy_escape(nullptr, path.c_str(), 0), curl_free);
    if (!escaped) throw std::bad_alloc();
    return programs::replaced(escaped.get(), "%2F", "/");
}

Response head(const Request& request) { return persist(request, nullptr); }

Response get(const Request& request, const Receiver& receive) { return persist(request, receive); }

}  // namespace quern::llm::http
