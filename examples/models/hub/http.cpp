#include "models/hub/http.hpp"

#include <curl/curl.h>
#include <fmt/core.h>

#include <array>
#include <memory>

#include "common/strings.hpp"
#include "models/hub/settings.hpp"

namespace quern::llm::http {
namespace {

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

/// Each try starts at the first address, since the one that it redirects to may have expired.
Response persist(const Request& request, const Receiver& receive) {
    for (Backoff backoff(request.patience);;) {
        try {
            Response response = follow(request, receive);
            const bool may_improve = response.status == 408 || response.status == 429 || response.status / 100 == 5;
            if (!may_improve || !backoff.wait(fmt::format("the server answered {}", response.status),
                                              wait_asked_by(response).value_or(std::chrono::seconds(0))))
                return response;
        } catch (const BrokenConnection& error) {
            if (!backoff.wait(error.what())) throw;
        }
    }
}

}  // namespace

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
