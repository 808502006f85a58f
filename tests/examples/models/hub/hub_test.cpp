#include "models/hub/hub.hpp"

#include <fmt/core.h>

#include <future>
#include <set>
#include <utility>

#include "common/model_files.hpp"
#include "tests/examples/models/hub/fake_hub.hpp"
#include "tests/support/errors.hpp"
#include "tests/support/full_disk.hpp"

// Takes the place of the C library's function, which `sleep_for` calls.
int sleep_or_skip(const timespec* wanted, timespec* left) __asm__("nanosleep");
int sleep_or_skip(const timespec* wanted, timespec* left) {
    if (auto* pauses = quern::llm::fake_hub::SkippedPauses::current.load(); pauses != nullptr && wanted->tv_sec > 0) {
        pauses->push_back(wanted->tv_sec);
        return 0;
    }
    errno = clock_nanosleep(CLOCK_MONOTONIC, 0, wanted, left);
    return errno == 0 ? 0 : -1;
}

namespace quern::llm {
namespace {

using namespace fake_hub;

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
    for (const Request& request : hub.take_requests())
        CHECK(request.get_header_value("Authorization") == "Bearer secret");
    const auto elsewhere = storage.take_requests();
    REQUIRE(elsewhere.size() == 1);
    CHECK_FALSE(elsewhere[0].has_header("Authorization"));
}

TEST_CASE_METHOD(FakeHub, "another site cannot get the token, even by sending the request back", "[hub]") {
    LoopbackServer third([this](const Request& request) { return serve(request); });
    storage_fault = [this](const Request&, Reply& reply) { reply = {302, {{"Location", hub.url() + "/back"}}}; };
    hub_fault = [&](const Request& request, Reply& reply) {
        if (request.path == "/back") reply = {302, {{"Location", third.url() + "/resolve/main/model.safetensors"}}};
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
        reply = {status, {{"Retry-After", "3000"}}, "no"};
        ++refusals;
    };
    const std::string message = test::message_of<DownloadError>([this] { fetch(); });
    CHECK_THAT(message, ContainsSubstring("model.safetensors") && !ContainsSubstring("secret"));
    CHECK_THAT(message, ContainsSubstring(by_hub && status == 404 ? "it has no" : std::to_string(status)));
    CHECK(message.ends_with("too many requests; try again in 3000 s") == (status == 429));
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
    CHECK(storage.take_requests().back().get_header_value("Range") == fmt::format("bytes={}-", room));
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
    CHECK(requests[2].get_header_value("Range") == "bytes=24000-");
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
    CHECK(storage.take_requests().at(0).get_header_value("Range") == "bytes=1000-");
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
    cache.write(folder + "snapshots/c0ffee/tokenizer.json", "words");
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

TEST_CASE_METHOD(FakeHub, "all that a tokenizer is read with is fetched, before the tokenizer itself", "[hub]") {
    for (const char* file : programs::tokenizer_companions) files[file] = file;
    hub_fault = [](const Request& request, Reply& reply) {
        if (request.path.ends_with("chat_template.jinja")) reply = {400};
    };
    CHECK_THROWS_AS(fetch(), DownloadError);
    CHECK(cached("tokenizer.json").empty());
    hub_fault = [](const Request&, Reply&) {};
    fetch();
    for (const char* file : {"chat_template.jinja", "generation_config.json", "preprocessor_config.json"})
        CHECK(cached(file) == file);
}

TEST_CASE_METHOD(FakeHub, "a model that cannot be run is refused after its config", "[hub]") {
    SECTION("a language model") {
        files["config.json"] = R"({"model_type": "bert"})";
        CHECK_ERROR(FileError, "'bert' is not supported", fetch());
    }
    SECTION("one with a check of its own") {
        const auto check = [](const fs::path& folder) {
            if (fs::exists(folder / "config.json")) throw FileError("it is no Whisper");
        };
        CHECK_ERROR(FileError, "maker/tiny cannot be run", fetch({.gguf = false, .check = check}));
    }
    for (const Request& request : hub.take_requests())
        CHECK_THAT(request.path, ContainsSubstring("config.json") || ContainsSubstring("/api/"));
    CHECK(storage.take_requests().empty());
    CHECK(fs::exists(fetch({.weights = false}) / "tokenizer.json"));
}

TEST_CASE_METHOD(FakeHub, "a passing failure of any request is tried again", "[hub]") {
    const int status = GENERATE(408, 429, 500, 502, 503, 504);
    std::set<std::string> refused;
    hub_fault = [&](const Request& request, Reply& reply) {
        if (refused.insert(request.method + request.path).second) reply = {status, {}, "later"};
    };
    storage_fault = [&, is_first = true](const Request&, Reply& reply) mutable {
        if (std::exchange(is_first, false)) reply = {status, {}, "later"};
    };
    fetch();
    CHECK(cached("model.safetensors") == weights);
    CHECK(cached("tokenizer.json") == "words");
    CHECK(pauses.size() == refused.size() + 1);
    for (const Request& request : storage.take_requests()) CHECK_FALSE(request.has_header("Authorization"));
}

TEST_CASE_METHOD(FakeHub, "the pauses between tries are those that the hub asks for, within bounds", "[hub]") {
    using Headers = std::map<std::string, std::string>;
    const auto pauses_after = [&](int status, const Headers& headers) {
        pauses.clear();
        hub_fault = [=](const Request&, Reply& reply) { reply = {status, headers}; };
        CHECK_THROWS_WITH(fetch(), ContainsSubstring(std::to_string(status)));
        return std::vector<std::int64_t>(pauses);
    };
    using Pauses = std::vector<std::int64_t>;
    const Pauses usual{1, 2, 4, 8, 8};
    CHECK(pauses_after(500, {}) == usual);
    CHECK(pauses_after(503, {{"Retry-After", "20"}}) == Pauses(5, 20));
    CHECK(pauses_after(429, {{"Retry-After", "150"}}) == Pauses(2, 150));
    CHECK(pauses_after(429, {{"RateLimit", R"("resolvers";r=0;t=300)"}}) == Pauses{300});
    CHECK(pauses_after(429, {{"RateLimit", R"("resolvers";r=7;t=300)"}}) == usual);
    for (const char* date :
         {"Sun, 06 Nov 1994 08:50:07 GMT", "Sunday, 06-Nov-94 08:50:07 GMT", "Sun Nov  6 08:50:07 1994"})
        CHECK(pauses_after(503, {{"Date", "Sun, 06 Nov 1994 08:49:37 GMT"}, {"Retry-After", date}}) == Pauses(5, 30));
    for (const char* no_wait : {"Sun, 06 Nov 1994 08:50:07 GMT", "-5", "soon", "0"})
        CHECK(pauses_after(503, {{"Retry-After", no_wait}}) == usual);
    for (const char* too_long : {"3600", "99999999999999999999999", "Fri, 01 Jan 2999 00:00:00 GMT"})
        CHECK(pauses_after(429, {{"Retry-After", too_long}}).empty());
    CHECK(pauses_after(400, {{"Retry-After", "1"}}).empty());
}

TEST_CASE_METHOD(FakeHub, "a connection that breaks before the body is made again", "[hub]") {
    storage_fault = [is_first = true](const Request&, Reply& reply) mutable {
        if (std::exchange(is_first, false)) reply.cut_after = 0;
    };
    fetch();
    CHECK(cached("model.safetensors") == weights);
    CHECK(pauses.size() == 1);
}

TEST_CASE_METHOD(FakeHub, "with a copy in the cache, a busy hub is not waited for", "[hub]") {
    const fs::path snapshot = fetch();
    hub_fault = [](const Request&, Reply& reply) { reply = {429, {{"Retry-After", "60"}}}; };
    CHECK(fetch() == snapshot);
    CHECK(pauses.empty());
}

TEST_CASE("the hub's settings come from the environment, as in the Python client", "[hub]") {
    const test::ScratchFolder home;
    home.write(".cache/huggingface/token", "saved\r\n");
    home.write("other", "elsewhere");
    std::map<std::string, std::string> clean{{"HOME", home.path()}, {"PLACE", "/place"}};
    for (const char* name :
         {"XDG_CACHE_HOME", "HF_HOME", "HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE", "HF_TOKEN", "HUGGING_FACE_HUB_TOKEN",
          "HF_TOKEN_PATH", "HF_HUB_DISABLE_IMPLICIT_TOKEN", "HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE",
          "HF_HUB_ETAG_TIMEOUT", "HF_HUB_DOWNLOAD_TIMEOUT"})
        clean[name] = "";
    const Variables base(clean);
    const auto with = [](const std::map<std::string, std::string>& values) {
        const Variables variables(values);
        return HubSettings::from_environment();
    };

    CHECK(with({}).cache == home / ".cache/huggingface/hub");
    CHECK(with({{"XDG_CACHE_HOME", "/x"}}).cache == "/x/huggingface/hub");
    CHECK(with({{"XDG_CACHE_HOME", "/x"}, {"HF_HOME", "~"}}).cache == home / "hub");
    CHECK(with({{"HF_HOME", "/h"}, {"HUGGINGFACE_HUB_CACHE", "~/old"}}).cache == home / "old");
    CHECK(with({{"HUGGINGFACE_HUB_CACHE", "/old"}, {"HF_HUB_CACHE", "/new"}}).cache == "/new");
    CHECK(with({{"HF_HUB_CACHE", "$PLACE/a${PLACE}b/$QUERN_UNSET/${PLACE/$"}}).cache ==
          "/place/a/placeb/$QUERN_UNSET/${PLACE/$");

    CHECK(with({}).token == "saved");
    CHECK(with({{"HF_TOKEN", " "}}).token == "saved");
    CHECK(with({{"HF_TOKEN_PATH", "~/other"}}).token == "elsewhere");
    CHECK(with({{"HUGGING_FACE_HUB_TOKEN", "old"}}).token == "old");
    CHECK(with({{"HUGGING_FACE_HUB_TOKEN", "old"}, {"HF_TOKEN", " ne\r\nw "}}).token == "new");

    for (const char* value : {"1", "on", "Yes", "TRUE", "0", "false", "2", "y"}) {
        const bool is_true = std::set<std::string>{"1", "on", "Yes", "TRUE"}.contains(value);
        CAPTURE(value);
        CHECK(with({{"HF_HUB_OFFLINE", value}}).offline == is_true);
        CHECK(with({{"TRANSFORMERS_OFFLINE", value}}).offline == is_true);
        CHECK(with({{"HF_HUB_OFFLINE", value}, {"TRANSFORMERS_OFFLINE", "1"}}).offline == is_true);
        CHECK(with({{"HF_HUB_DISABLE_IMPLICIT_TOKEN", value}}).token.empty() == is_true);
        CHECK(with({{"HF_HUB_DISABLE_IMPLICIT_TOKEN", value}, {"HF_TOKEN", "given"}}).token.empty() == is_true);
        CHECK(with({{"HF_HUB_DISABLE_PROGRESS_BARS", value}}).shows_progress != is_true);
    }

    CHECK(with({{"HF_ENDPOINT", "https://mirror.example/"}}).endpoint == "https://mirror.example");
    CHECK(with({{"HF_HUB_ETAG_TIMEOUT", "7"}}).patience.head_timeout.count() == 7);
    CHECK(with({{"HF_HUB_DOWNLOAD_TIMEOUT", "900"}}).patience.get_timeout.count() == 900);
    CHECK_THROWS_WITH(with({{"HF_HUB_ETAG_TIMEOUT", "1m"}}), ContainsSubstring("HF_HUB_ETAG_TIMEOUT is '1m'"));
}

}  // namespace
}  // namespace quern::llm
