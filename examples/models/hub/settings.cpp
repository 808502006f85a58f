#include "models/hub/settings.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cstdlib>

#include "common/command_line.hpp"
#include "common/os.hpp"
#include "common/read_file.hpp"
#include "common/strings.hpp"

namespace quern::llm {
namespace {

namespace fs = std::filesystem;

/// Replaces $NAME and ${NAME}, where the variable is set.
std::string expand_variables(std::string text) {
    constexpr std::string_view letters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_";
    for (std::size_t at = text.find('$'); at != std::string::npos; at = text.find('$', at)) {
        const bool has_braces = text[at + 1] == '{';
        const std::size_t start = at + (has_braces ? 2 : 1);
        const std::size_t end = std::min(text.find_first_not_of(letters, start), text.size());
        const char* value = std::getenv(text.substr(start, end - start).c_str());
        if (value == nullptr || (has_braces && text[end] != '}')) {
            ++at;
            continue;
        }
        text.replace(at, end - at + (has_braces ? 1 : 0), value);
        at += std::string_view(value).size();
    }
    return text;
}

fs::path path_variable(std::initializer_list<const char*> names, const fs::path& fallback) {
    std::string value = first_variable(names);
    if (value == "~" || value.starts_with("~/")) value.replace(0, 1, programs::home_folder());
    return value.empty() ? fallback : fs::path(expand_variables(value));
}

bool is_true(std::initializer_list<const char*> names) {
    const std::string value = programs::lower_case(first_variable(names));
    return value == "1" || value == "on" || value == "yes" || value == "true";
}

void read_timeout(const char* name, std::chrono::seconds& timeout) {
    const std::string value(programs::trim(first_variable({name})));
    if (value.empty()) return;
    const int count = programs::parse_integer<int>(value).value_or(-1);
    if (count < 0)
        throw programs::UsageError(fmt::format("{} is '{}', but must be a whole number of seconds", name, value));
    if (count > 0) timeout = std::chrono::seconds(count);
}

/// A line break would also end the header that holds it.
std::string cleaned_token(std::string token) {
    std::erase_if(token, [](char letter) { return letter == '\r' || letter == '\n'; });
    return std::string(programs::trim(token));
}

std::string find_token(const fs::path& home) {
    const std::string given = cleaned_token(first_variable({"HF_TOKEN", "HUGGING_FACE_HUB_TOKEN"}));
    const fs::path saved_by_login = path_variable({"HF_TOKEN_PATH"}, home / "token");
    std::error_code unreachable;
    return given.empty() && fs::is_regular_file(saved_by_login, unreachable)
               ? cleaned_token(programs::read_text(saved_by_login))
               : given;
}

}  // namespace

std::string first_variable(std::initializer_list<const char*> names) {
    for (const char* name : names) {
        if (const char* value = std::getenv(name); value != nullptr && *value != '\0') return value;
    }
    return "";
}

HubSettings HubSettings::from_environment() {
    const fs::path user_cache = path_variable({"XDG_CACHE_HOME"}, fs::path(programs::home_folder()) / ".cache");
    const fs::path home = path_variable({"HF_HOME"}, user_cache / "huggingface");
    HubSettings settings{.cache = path_variable({"HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE"}, home / "hub"),
                         .offline = is_true({"HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE"}),
                         .shows_progress = !is_true({"HF_HUB_DISABLE_PROGRESS_BARS"})};
    if (const std::string endpoint = first_variable({"HF_ENDPOINT"}); !endpoint.empty())
        settings.endpoint = endpoint.substr(0, endpoint.find_last_not_of('/') + 1);
    if (!settings.offline && !is_true({"HF_HUB_DISABLE_IMPLICIT_TOKEN"})) settings.token = find_token(home);
    read_timeout("HF_HUB_ETAG_TIMEOUT", settings.patience.head_timeout);
    read_timeout("HF_HUB_DOWNLOAD_TIMEOUT", settings.patience.get_timeout);
    return settings;
}

}  // namespace quern::llm
