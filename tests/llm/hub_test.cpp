#include "llm/hub/hub.hpp"

#include <fmt/core.h>

#include <future>

#include "llm/hub/sha256.hpp"
#include "tests/support/errors.hpp"
#include "tests/support/full_disk.hpp"
#include "tests/support/loopback_server.hpp"
#include "tests/support/scratch_folder.hpp"

namespace quern::llm {
namespace {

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

std::string distinct_bytes() {
    std::string bytes;
    for (int i = 0; bytes.size() < 30000; ++i) bytes += std::to_string(i) + ' ';
    return bytes.substr(0, 30000);
}

/// A hub with one model. As on the real one, weights lie on a second site, to which the first redirects.
struct FakeHub {
    const std::string weights = distinct_bytes();
    std::string commit = "c0ffee";
    std::map<std::string, std::string> files{
        {"config.json", "{}"}, {"tokenizer.json", "words"}, {"model.safetensors", weights}};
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
    HubSettings settings{.endpoint = hub.url(), .token = "secret", .cache = cache.path()};

    const std::string folder = "models--maker--tiny/";
    const std::string blob = folder + "blobs/" + etag_of(weights);
    const std::string partial = blob + ".incomplete";

    std::string etag_of(const std::string& contents) const {
        if (contents == weights) return "0ce76d1becc225f4a15428c17aeddbdca960a543f41361bccb5c2c09c080c40b";
        return fmt::format("{:x}", std::hash<std::string>{}(contents));
    }

    Reply serve(const Request& request) const {
        const std::string& contents = files.at(fs::path(request.path).filename());
        if (!request.headers.contains("Range")) return {.body = contents};
        const std::size_t first = std::stoul(request.headers.at("Range").substr(sizeof("bytes")));
        return {206,
                {{"Content-Range", fmt::format("bytes {}-{}/{}", first, contents.size() - 1, contents.size())}},
                contents.substr(first)};
    }

    Reply describe(const Request& request) const {
        if (request.path.find("/maker/tiny/resolve/") == std::string::npos) return {404};
        const std::string name = fs::path(request.path).filename();
        if (!files.contains(name)) return {404, {{"X-Repo-Commit", commit}}};
        const std::string& contents = files.at(name);
        const std::string etag = '"' + etag_of(contents) + '"';
        if (!name.ends_with(".safetensors")) return {200, {{"X-Repo-Commit", commit}, {"ETag", "W/" + etag}}, contents};
        return {302,
                {{"X-Repo-Commit", commit},
                 {"X-Linked-ETag", etag},
                 {"X-Linked-Size", std::to_string(contents.size())},
                 {"Location", storage.url() + '/' + name}},
                "Found"};
    }

    fs::path fetch(ModelParts parts = {}) const { return fetch_model("maker/tiny", parts, settings); }
    std::string cached(const std::string& file) const {
        return cache.read(folder + "snapshots/" + commit + '/' + file);
    }
};

TEST_CASE_METHOD(FakeHub, "a download fills the cache as the Python client would", "[hub]") {
    CHECK(fetch() == cache / (folder + "snapshots/c0ffee"));
    CHECK(cache.read(folder + "refs/main") == commit);
    CHECK(cache.read(blob) == weights);
    CHECK(fs::read_symlink(fetch() / "model.safetensors") == "../../blobs/" + etag_of(weights));
    CHECK(cached("tokenizer.json") == "words");

    hub.take_requests();
    fetch();
    CHECK(hub.take_requests().size() == 1);
}

TEST_CASE_METHOD(FakeHub, "only the parts that are needed are downloaded", "[hub]") {
    CHECK_FALSE(fs::exists(fetch({.weights = false}) / "model.safetensors"));
    CHECK(storage.take_requests().empty());
}

TEST_CASE_METHOD(FakeHub, "shards are downloaded, if their names stay inside the cache", "[hub]") {
    files.erase("model.safetensors");
    files["a.safetensors"] = "first";
    files["b.safetensors"] = "second";
    SECTION("plain names") {
        files["model.safetensors.index.json"] = R"({"weight_map": {"x": "a.safetensors", "y": "b.safetensors"}})";
        fetch();
        CHECK(cached("a.safetensors") + cached("b.safetensors") == "firstsecond");
    }
    SECTION("a path") {
        const std::string name =
            GENERATE("../a.safetensors", R"(..\\a.safetensors)", "C:a.safetensors", "NUL.safetensors");
        files["model.safetensors.index.json"] = R"({"weight_map": {"x": ")" + name + "\"}}";
        CHECK_THROWS_WITH(fetch(), ContainsSubstring(".safetensors' is not a plain file name"));
    }
    SECTION("no index") { CHECK_THROWS_WITH(fetch(), ContainsSubstring("it has no model.safetensors")); }
}

TEST_CASE_METHOD(FakeHub, "the token goes to the hub, also after a redirect, and to no other site", "[hub]") {
    hub_fault = [](const Request& request, Reply& reply) {
        if (!request.path.starts_with("/moved")) reply = {307, {{"Location", "/moved" + request.path}}};
    };
    fetch();
    for (Request& request : hub.take_requests()) CHECK(request.headers["Authorization"] == "Bearer secret");
    const auto elsewhere = storage.take_requests();
    REQUIRE(elsewhere.size() == 1);
    CHECK_FALSE(elsewhere[0].headers.contains("Authorization"));
}

TEST_CASE_METHOD(FakeHub, "another site cannot get the token, even by sending the request back", "[hub]") {
    LoopbackServer third([this](const Request& request) { return serve(request); });
    storage_fault = [this](const Request&, Reply& reply) { reply = {302, {{"Location", hub.url() + "/back"}}}; };
    hub_fault = [&](const Request& request, Reply& reply) {
        if (request.path == "/back") reply = {302, {{"Location", third.url() + "/model.safetensors"}}};
    };
    fetch();
    CHECK(cached("model.safetensors") == weights);
    const std::vector after_leaving{storage.take_requests().at(0), hub.take_requests().back(),
                                    third.take_requests().at(0)};
    CHECK(after_leaving[1].path == "/back");
    for (const Request& request : after_leaving)
        for (const auto& [name, value] : request.headers) CHECK_THAT(value, !ContainsSubstring("secret"));
}

TEST_CASE_METHOD(FakeHub, "a refusal is named, is not repeated, and spoils no later download", "[hub]") {
    const int status = GENERATE(401, 403, 404, 429);
    const bool by_hub = GENERATE(true, false);
    CAPTURE(status, by_hub);
    int refusals = 0;
    auto& fault = by_hub ? hub_fault : storage_fault;
    fault = [&](const Request& request, Reply& reply) {
        if (!request.path.ends_with("model.safetensors")) return;
        reply = {status, {{"Retry-After", "30"}}, "no"};
        ++refusals;
    };
    const std::string message = test::message_of<DownloadError>([this] { fetch(); });
    CHECK_THAT(message, ContainsSubstring("model.safetensors") && !ContainsSubstring("secret"));
    CHECK_THAT(message, ContainsSubstring(by_hub && status == 404 ? "it has no" : std::to_string(status)));
    CHECK(message.ends_with("too many requests; try again in 30 s") == (status == 429));
    CHECK(refusals == 1);

    fault = [](const Request&, Reply&) {};
    fetch();
    CHECK(cached("model.safetensors") == weights);
}

TEST_CASE_METHOD(FakeHub, "a download that fills the disk says so, and resumes when there is room", "[hub]") {
    // The last bytes fail only when they are flushed.
    const std::size_t room = GENERATE(10000, 29999);
    CHECK_ERROR(FileError, "cannot write " + (cache / partial).string(), const test::FullDisk disk(room); fetch());
    CHECK_FALSE(fs::exists(cache / blob));
    fetch();
    CHECK(storage.take_requests().back().headers.at("Range") == fmt::format("bytes={}-", room));
    CHECK(cached("model.safetensors") == weights);
}

TEST_CASE_METHOD(FakeHub, "a cache whose folders cannot be made is an error that names it", "[hub]") {
    cache.write(folder + "blobs", "");
    CHECK_ERROR(FileError, "cannot write " + (cache / (folder + "blobs")).string(), fetch());
}

TEST_CASE_METHOD(FakeHub, "a transfer that keeps breaking goes on where it stopped", "[hub]") {
    storage_fault = [](const Request&, Reply& reply) { reply.cut_after = 12000; };
    fetch();
    CHECK(cached("model.safetensors") == weights);
    const auto requests = storage.take_requests();
    REQUIRE(requests.size() == 3);
    CHECK(requests[2].headers.at("Range") == "bytes=24000-");
}

TEST_CASE_METHOD(FakeHub, "a failed download leaves nothing under a final name, and resumes later", "[hub]") {
    storage_fault = [](const Request&, Reply& reply) { reply.cut_after = reply.status == 200 ? 1000 : 0; };
    CHECK_THROWS_AS(fetch(), DownloadError);
    CHECK(cache.read(partial) == weights.substr(0, 1000));
    CHECK_FALSE(fs::exists(cache / blob));
    CHECK_FALSE(fs::is_symlink(cache / (folder + "snapshots/c0ffee/model.safetensors")));
    storage.take_requests();

    const bool honours_ranges = GENERATE(true, false);
    storage_fault = [=, this](const Request&, Reply& reply) {
        if (!honours_ranges) reply = {.body = weights};
    };
    fetch();
    CHECK(storage.take_requests().at(0).headers.at("Range") == "bytes=1000-");
    CHECK(cached("model.safetensors") == weights);
    CHECK_FALSE(fs::exists(cache / partial));
}

TEST_CASE_METHOD(FakeHub, "a download with a wrong byte is discarded, and made afresh the next time", "[hub]") {
    SECTION("from the server") {
        storage_fault = [](const Request&, Reply& reply) { reply.body[20000] = 'x'; };
    }
    SECTION("from an earlier try") { cache.write(partial, "x"); }
    CHECK_THROWS_WITH(fetch(), ContainsSubstring("model.safetensors does not have the SHA-256"));
    CHECK_FALSE(fs::exists(cache / blob));
    storage_fault = [](const Request&, Reply&) {};
    fetch();
    CHECK(cached("model.safetensors") == weights);
}

TEST_CASE("SHA-256 agrees with Python's hashlib at each kind of last block", "[hub]") {
    const std::map<std::size_t, std::string> digests{
        {0, "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855"},
        {55, "f603c58744b9ee22853ee5a28a55c70f411a4aba0f4e8f374ec386f35ee7aa4b"},
        {56, "7bc8a9728d438f2d42dae1775184916892d748e0dd25ea1304df3771d0da25a9"},
        {64, "f45aad2290c4255239f65c9769867246cd56ab9cd751bc4792bd366280b5b3e8"},
    };
    const test::ScratchFolder folder;
    for (const auto& [length, digest] : digests) {
        folder.write("file", distinct_bytes().substr(0, length));
        CHECK(sha256_of_file(folder / "file") == digest);
    }
}

TEST_CASE_METHOD(FakeHub, "a wrong answer is an error that names it", "[hub]") {
    const auto expect = [&](const char* cause) {
        CHECK_THROWS_WITH(fetch(), ContainsSubstring(cause));
        CHECK_FALSE(fs::exists(cache / blob));
    };
    SECTION("too long") {
        storage_fault = [](const Request&, Reply& reply) { reply.body += "more"; };
        expect("longer than the 30000 bytes");
    }
    SECTION("the wrong range") {
        storage_fault = [](const Request&, Reply& reply) { reply = {206, {{"Content-Range", "bytes 7-8/9"}}, "ab"}; };
        expect("the wrong part of model.safetensors");
    }
    SECTION("an error page") {
        storage_fault = [](const Request&, Reply& reply) { reply = {.status = 500, .body = "sorry"}; };
        expect("answered 500");
        CHECK(cache.read(partial).empty());
    }
    SECTION("a path for an ETag") {
        hub_fault = [](const Request&, Reply& reply) { reply.headers["ETag"] = "../stray"; };
        expect("no usable ETag");
    }
    SECTION("endless redirects") {
        hub_fault = [](const Request&, Reply& reply) { reply = {307, {{"Location", "/again"}}}; };
        expect("redirects more than");
    }
    SECTION("gated") {
        hub_fault = [](const Request&, Reply& reply) { reply = {401}; };
        expect("HF_TOKEN");
    }
}

TEST_CASE_METHOD(FakeHub, "a name that is no model says so", "[hub]") {
    CHECK_THROWS_WITH(fetch_model("maker/other", {}, settings), ContainsSubstring("no such model"));
    hub.take_requests();
    for (const char* path : {"model.gguf", "../tiny", "/maker/tiny", "a/b/c", ""}) {
        CHECK_THROWS_WITH(fetch_model(path, {}, settings), ContainsSubstring("no such file or folder"));
    }
    CHECK(hub.take_requests().empty());
}

TEST_CASE_METHOD(FakeHub, "a cached copy that may lack its chat template does not serve", "[hub]") {
    fetch({.tokenizer = false});
    hub_fault = [](const Request& request, Reply& reply) {
        if (request.path.ends_with("tokenizer_config.json")) reply = {503};
    };
    CHECK_THROWS_WITH(fetch(), ContainsSubstring("503 for tokenizer_config.json"));
}

TEST_CASE_METHOD(FakeHub, "the cached copy serves when the hub does not", "[hub]") {
    const fs::path snapshot = fetch();
    hub.take_requests();
    SECTION("offline") {
        settings.offline = true;
        CHECK_THROWS_WITH(fetch_model("maker/other", {}, settings), ContainsSubstring("is not in the cache"));
        CHECK(fetch() == snapshot);
        CHECK(hub.take_requests().empty());
    }
    SECTION("the connection breaks") {
        hub_fault = [](const Request&, Reply& reply) { reply.status = 0; };
        CHECK(fetch() == snapshot);
        CHECK_THROWS_WITH(fetch_model("maker/other", {}, settings), ContainsSubstring("the connection to"));
    }
    SECTION("an update finds no room") {
        commit = "beef";
        files["model.safetensors"] = std::string(2 << 20, 'x');
        CHECK((test::FullDisk(1 << 20), fetch()) == snapshot);
    }
    SECTION("an update fails half way") {
        commit = "beef";
        files["model.safetensors"] = "newer";
        storage_fault = [](const Request&, Reply& reply) { reply = {503}; };
        CHECK(fetch() == snapshot);
        storage_fault = [](const Request&, Reply&) {};
        CHECK(fetch().filename() == "beef");
    }
}

TEST_CASE_METHOD(FakeHub, "two downloads at once fetch the weights once", "[hub]") {
    auto other = std::async(std::launch::async, [this] { return fetch(); });
    const fs::path snapshot = fetch();
    CHECK(other.get() == snapshot);
    CHECK(cached("model.safetensors") == weights);
    CHECK(storage.take_requests().size() == 1);
}

TEST_CASE_METHOD(FakeHub, "requests go through the proxy that the environment names", "[hub]") {
    LoopbackServer proxy([this](const Request& request) { return describe(request); });
    const Variables variables({{"http_proxy", proxy.url()}, {"no_proxy", ""}, {"NO_PROXY", ""}});
    fetch({.weights = false});
    CHECK(proxy.take_requests().at(0).path == hub.url() + "/maker/tiny/resolve/main/config.json");
    CHECK(hub.take_requests().empty());
}

TEST_CASE("the hub's settings come from the environment", "[hub]") {
    const test::ScratchFolder home;
    home.write("token", "saved\n");
    const Variables base({{"HF_HOME", home.path()},
                          {"HF_HUB_CACHE", ""},
                          {"HF_TOKEN", ""},
                          {"HF_TOKEN_PATH", ""},
                          {"HF_HUB_OFFLINE", "0"}});
    HubSettings settings = HubSettings::from_environment();
    CHECK(settings.cache == home / "hub");
    CHECK(settings.token == "saved");
    CHECK_FALSE(settings.offline);

    const Variables more({{"HF_HUB_CACHE", "/models"},
                          {"HF_TOKEN", "given"},
                          {"HF_HUB_OFFLINE", "True"},
                          {"HF_ENDPOINT", "https://mirror.example/"}});
    settings = HubSettings::from_environment();
    CHECK(settings.cache == "/models");
    CHECK(settings.token == "given");
    CHECK(settings.endpoint == "https://mirror.example");
    CHECK(settings.offline);
}

}  // namespace
}  // namespace quern::llm
