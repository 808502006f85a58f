#pragma once

#include "common/command_line.hpp"
#include "models/architectures/model.hpp"
#include "models/hub/settings.hpp"

namespace quern::llm {

/// The parts of a model that a command needs.
struct ModelParts {
    bool weights = true;
    bool tokenizer = true;
    /// Whether a language model's GGUF file may serve in place of a folder.
    bool gguf = true;
    /// Throws a FileError if the folder's config.json shows that the weights would be of no use.
    std::function<void(const std::filesystem::path& folder)> check = check_config;
};

/// The folder or GGUF file of OWNER/NAME or OWNER/NAME:TAG in the cache, after downloading what it lacks. If the hub
/// cannot be reached, or is not to be, a cached copy serves. Throws a DownloadError if there is none, a FileError for a
/// model that cannot be run, and a UsageError that lists the GGUF files if the name does not choose one.
std::filesystem::path fetch_model(const std::string& name, const ModelParts& parts, HubSettings settings);

/// `model` itself if it is a file or a folder, and otherwise the Hugging Face model of that name.
std::filesystem::path locate_model(const std::string& model, const ModelParts& parts);

/// Declares an argument for `locate_model`, with the model's files as inputs of the command.
programs::Argument declare_model(programs::Command& command, const std::string& names, std::string& target,
                                 const std::string& help);

}  // namespace quern::llm
