#include "llm/hub/settings.hpp"

#include <algorithm>
#include <cstdlib>

#include "common/read_file.hpp"
#include "common/trimming.hpp"

namespace quern::llm {
namespace {

namespace fs = std::filesystem;

fs::path path_variable(const char* name, const fs::path& fallback) {
    const std::string value = first_variable({name});
    if (value.starts_with("~/")) return first_variable({"HOME"}) + value.substr(1);
    return value.empty() ? fallback : fs::path(value);
}

bool is_true(std::string value) {
    std::ranges::transform(value, value.begin(), [](unsigned char letter) { return std::tolower(letter); });
    return value == "1" || value == "on" || value == "yes" || value == "true";
}

}  // namespace

std::string first_variable(std::initializer_list<const char*> names) {
    for (const char* name : names) {
        if (const char* value = std::getenv(name); value != nullptr && *value != '\0') return value;
    }
    return "";
}

HubSettings HubSettings::from_environment() {
    const fs::path user_cache = path_variable("XDG_CACHE_HOME", fs::path(first_variable({"HOME"})) / ".cache");
    const fs::path home = path_variable("HF_HOME", user_cache / "huggingface");
    HubSettings settings{.cache = path_variable("HF_HUB_CACHE", home / "hub"),
                         .offline = is_true(first_variable({"HF_HUB_OFFLINE"}))};

    if (const std::string endpoint = first_variable({"HF_ENDPOINT"}); !endpoint.empty()) {
        settings.endpoint = endpoint.substr(0, endpoint.find_last_not_of('/') + 1);
    }

    std::string token = first_variable({"HF_TOKEN"});
    const fs::path saved_by_login = path_variable("HF_TOKEN_PATH", home / "token");
    std::error_code unreachable;
    if (token.empty() && fs::is_regular_file(saved_by_login, unreachable)) token = programs::read_file(saved_by_login);
    settings.token = programs::trim(token);
    return settings;
}

}  // namespace quern::llm
