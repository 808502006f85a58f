#include "llm/hub/http.hpp"

#include <curl/curl.h>
#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <memory>

#include "common/trimming.hpp"
#include "llm/hub/settings.hpp"

namespace quern::llm::http {
namespace {

constexpr int max_redirects = 10;
constexpr long connect_seconds = 15;
/// How long a transfer may stand still. A mirror may first have to fetch the file itself.
constexpr long stall_seconds = 120;

template <class T>
using Owned = std::unique_ptr<T, void (*)(T*)>;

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

/// One request and its answer, as libcurl's callbacks see them.
struct Exchange {
    CURL* curl;
    const Receiver& receive;
    Response response{};
    /// An exception must not pass through libcurl, so it waits here.
    std::exception_ptr failure{};

    void take_header(std::string_view line) {
        curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &response.status);
        if (line.starts_with("HTTP/")) response.headers.clear();  // Those so far were a proxy's.
        const std::size_t colon = line.find(':');
        if (colon == std::string_view::npos) return;
        std::string name(line.substr(0, colon));
        std::ranges::transform(name, name.begin(), [](unsigned char letter) { return std::tolower(letter); });
        response.headers[name] = programs::trim(line.substr(colon + 1));
    }

    void take_body(std::string_view bytes) {
        if (response.status == 200 || response.status == 206) receive(response, bytes);
    }
};

template <void (Exchange::*take)(std::string_view)>
std::size_t callback(char* bytes, std::size_t /*one*/, std::size_t count, void* user_data) noexcept {
    auto& exchange = *static_cast<Exchange*>(user_data);
    try {
        (exchange.*take)({bytes, count});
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
    curl_easy_setopt(curl, CURLOPT_LOW_SPEED_TIME, stall_seconds);
    curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, reason.data());
    curl_easy_setopt(curl, CURLOPT_HEADERFUNCTION, &callback<&Exchange::take_header>);
    curl_easy_setopt(curl, CURLOPT_HEADERDATA, &exchange);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, &callback<&Exchange::take_body>);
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
        throw DownloadError(fmt::format("the connection to {} failed: {}", site,
                                        reason.front() != '\0' ? reason.data() : curl_easy_strerror(result)));
    }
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

}  // namespace

std::string Response::refusal_of(const std::string& file) const {
    std::string text = fmt::format("answered {} for {}", status, file);
    if (status != 429) return text;
    // The header may also hold a date.
    const std::string wait = header("retry-after");
    const bool is_seconds = !wait.empty() && wait.find_first_not_of("0123456789") == std::string::npos;
    return fmt::format("{}, which means too many requests; try again {}", text,
                       is_seconds ? fmt::format("in {} s", wait) : "later");
}

Response head(const Request& request) { return follow(request, nullptr); }

Response get(const Request& request, const Receiver& receive) { return follow(request, receive); }

}  // namespace quern::llm::http
