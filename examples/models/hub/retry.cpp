#include "models/hub/retry.hpp"

#include <curl/curl.h>
#include <fmt/core.h>

#include <algorithm>
#include <ctime>
#include <thread>

#include "common/strings.hpp"
#include "models/hub/http.hpp"

namespace quern::llm::http {
namespace {

using std::chrono::seconds;

std::optional<seconds> seconds_in(std::string_view text) {
    if (text.empty() || text.find_first_not_of("0123456789") != std::string_view::npos) return std::nullopt;
    return seconds(programs::parse_integer<seconds::rep>(text).value_or(seconds::max().count()));
}

/// A parameter of a header such as `"resolvers";r=0;t=55`.
std::optional<seconds> rate_limit_parameter(std::string_view header, std::string_view name) {
    for (const std::string_view part : programs::split(header, ';')) {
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

bool Backoff::wait(const std::string& cause, seconds asked) {
    constexpr int most_retries = 5;
    constexpr seconds longest_usual_pause{8};
    const seconds pause = std::max(usual_pause_, asked);
    if (retries_ == most_retries || pause > patience_.most_waiting - waited_) return false;
    fmt::print(stderr, "{}; trying again in {} s\n", cause, pause.count());
    std::this_thread::sleep_for(pause);
    ++retries_;
    waited_ += pause;
    usual_pause_ = std::min(2 * usual_pause_, longest_usual_pause);
    return true;
}

}  // namespace quern::llm::http
