#pragma once

#include "common/command_line.hpp"
#include "llm/hub/http.hpp"
#include "llm/hub/settings.hpp"

namespace quern::llm {

/// The parts of a model that a command needs.
struct ModelParts {
    bool weights = true;
    bool tokenizer = true;
    /// Whether a GGUF file may serve in place of a folder.
    bool gguf = true;
    /// Throws a FileError if the folder's config.json shows that the weights would be of no use.
    std::function<void(const std::filesystem::path& folder)> check{};
};

/// The folder of a Hugging Face model in the cache, after downloading what it lacks. If the hub cannot be reached, or
/// is not to be, a cached copy serves. Throws a DownloadError if there is none.
std::filesystem::path fetch_model(const std::string& name, ModelParts parts, const HubSettings& settings);

/// `model` itself if it is a file or a folder, and otherwise the Hugging Face model of that name.
std::filesystem::path locate_model(const std::string& model, ModelParts parts);

/// Declares an argument for `locate_model`, with the model's files as inputs of the command.
programs::Argument declare_model(programs::Command& command, const std::string& names, std::string& target,
                                 const std::string& help);

}  // namespace quern::llm
