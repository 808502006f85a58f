// What a hub sends. The first line is a tag, the next two are headers, and the rest is a repository's list of files.
#include <algorithm>

#include "common/command_line.hpp"
#include "models/hub/gguf_choice.hpp"
#include "models/hub/repository.hpp"
#include "tests/fuzz/fuzzer.hpp"

void quern::fuzz::try_input(std::string_view input) {
    const auto take_line = [&] {
        std::string line(input.substr(0, input.find('\n')));
        input.remove_prefix(std::min(line.size() + 1, input.size()));
        return line;
    };
    const std::string tag = take_line();
    const auto wait = llm::http::wait_asked_by({429, {{"retry-after", take_line()}, {"ratelimit", take_line()}}});
    demand(!wait || wait->count() >= 0, "no wait is negative");

    llm::Listing listing;
    attempt<llm::DownloadError>([&] { listing = llm::parse_listing(input); });
    attempt<programs::UsageError>([&] {
        const auto model = llm::choose_gguf("owner/name", tag, llm::gguf_models_in(listing.files));
        const std::filesystem::path first = model.files().front();
        demand(first.is_relative() && std::ranges::count(first, "..") == 0, "a file stays in its snapshot");
    });
}
