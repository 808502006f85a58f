#pragma once

#include <filesystem>
#include <string>

#include "models/hub/http.hpp"

namespace quern::llm {

/// Where the Hugging Face hub and its cache are.
struct HubSettings {
    std::string endpoint = "https://huggingface.co";
    /// Sent to the endpoint, and to no host that it redirects to.
    std::string token{};
    std::filesystem::path cache{};
    bool offline = false;
    bool shows_progress = true;
    http::Patience patience{};

    /// Reads the variables of docs/downloads.md, as the Python client does.
    static HubSettings from_environment();
};

/// The first of these environment variables that is not empty, or an empty string.
std::string first_variable(std::initializer_list<const char*> names);

}  // namespace quern::llm
