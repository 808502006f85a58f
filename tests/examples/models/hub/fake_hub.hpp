#pragma once

#include <fmt/core.h>

#include <atomic>
#include <cstdlib>
#include <nlohmann/json.hpp>

#include "common/read_file.hpp"
#include "models/hub/hub.hpp"
#include "tests/support/loopback_server.hpp"
#include "tests/support/scratch_folder.hpp"

namespace quern::llm::fake_hub {

namespace fs = std::filesystem;
using test::LoopbackServer;
using Request = LoopbackServer::Request;
using Reply = LoopbackServer::Reply;

/// Sets environment variables for its lifetime. An empty value counts as unset.
class Variables {
public:
    explicit Variables(const std::map<std::string, std::string>& values) {
        for (const auto& [name, value] : values) {
            before_[name] = first_variable({name.c_str()});
            set(name, value);
        }
    }
    ~Variables() {
        for (const auto& [name, value] : before_) set(name, value);
    }

private:
    static void set(const std::string& name, const std::string& value) {
        value.empty() ? unsetenv(name.c_str()) : setenv(name.c_str(), value.c_str(), 1);
    }
    std::map<std::string, std::string> before_;
};

inline std::string fixture_file(const std::string& name) {
    return programs::read_file(QUERN_FIXTURES "/tiny-llama/" + name);
}

inline std::string distinct_bytes() {
    std::string bytes;
    for (int i = 0; bytes.size() < 30000; ++i) bytes += std::to_string(i) + ' ';
    return bytes.substr(0, 30000);
}

/// While it lives, a sleep of a second or more is noted here, in seconds, and not taken.
struct SkippedPauses : std::vector<std::int64_t> {
    SkippedPauses() { current = this; }
    ~SkippedPauses() { current = nullptr; }
    static inline std::atomic<SkippedPauses*> current;
};

/// A hub with one model. As on the real one, weights lie on a second site, to which the first redirects.
struct FakeHub {
    const std::string weights = distinct_bytes();
    std::string commit = "c0ffee";
    std::map<std::string, std::string> files{
        {"config.json", fixture_file("config.json")}, {"tokenizer.json", "words"}, {"model.safetensors", weights}};
    /// These change each answer before it is sent.
    std::function<void(const Request&, Reply&)> hub_fault = [](auto&, auto&) {}, storage_fault = hub_fault;

    Variables direct{{{"no_proxy", "127.0.0.1"}}};
    test::ScratchFolder cache;
    LoopbackServer storage{[this](const Request& request) {
        Reply reply = serve(request);
        storage_fault(request, reply);
        return reply;
    }};
    LoopbackServer hub{[this](const Request& request) {
        Reply reply = describe(request);
        hub_fault(request, reply);
        return reply;
    }};
    HubSettings settings{.endpoint = hub.url(), .token = "secret", .cache = cache.path(), .shows_progress = false};
    SkippedPauses pauses;

    const std::string folder = "models--maker--tiny/";
    const std::string blob = folder + "blobs/" + etag_of(weights);
    const std::string partial = blob + ".incomplete";

    std::string etag_of(const std::string& contents) const {
        if (contents == weights) return "0ce76d1becc225f4a15428c17aeddbdca960a543f41361bccb5c2c09c080c40b";
        return fmt::format("{:x}", std::hash<std::string>{}(contents));
    }

    /// What follows the revision in an address.
    static std::string file_in(const Request& request) {
        return request.path.substr(request.path.find('/', request.path.find("/resolve/") + 9) + 1);
    }

    Reply list() const {
        auto siblings = nlohmann::json::array();
        for (const auto& [name, contents] : files) siblings.push_back({{"rfilename", name}});
        return {.body = nlohmann::json{{"sha", commit}, {"siblings", siblings}}.dump()};
    }

    Reply serve(const Request& request) const {
        const std::string& contents = files.at(file_in(request));
        if (request.ranges.empty()) return {.body = contents};
        const std::size_t first = request.ranges.front().first;
        return {206,
                {{"Content-Range", fmt::format("bytes {}-{}/{}", first, contents.size() - 1, contents.size())}},
                contents.substr(first)};
    }

    Reply describe(const Request& request) const {
        if (request.path.ends_with("/api/models/maker/tiny/revision/main")) return list();
        if (request.path.find("/maker/tiny/resolve/") == std::string::npos) return {404};
        const std::string name = file_in(request);
        if (!files.contains(name)) return {404, {{"X-Repo-Commit", commit}}};
        const std::string& contents = files.at(name);
        const std::string etag = '"' + etag_of(contents) + '"';
        if (!name.ends_with(".safetensors") && !name.ends_with(".gguf"))
            return {200, {{"X-Repo-Commit", commit}, {"ETag", "W/" + etag}}, contents};
        return {302,
                {{"X-Repo-Commit", commit},
                 {"X-Linked-ETag", etag},
                 {"X-Linked-Size", std::to_string(contents.size())},
                 {"Location", storage.url() + request.target.substr(request.target.find("/resolve/"))}},
                "Found"};
    }

    fs::path fetch(const ModelParts& parts = {}) const { return fetch_model("maker/tiny", parts, settings); }
    std::string cached(const std::string& file) const {
        return cache.read(folder + "snapshots/" + commit + '/' + file);
    }
};

}  // namespace quern::llm::fake_hub
