// Repositories of GGUF files.
#include <set>
#include <sstream>

#include "models/hub/gguf_choice.hpp"
#include "models/hub/repository.hpp"
#include "tests/examples/models/hub/fake_hub.hpp"
#include "tests/support/errors.hpp"
#include "tests/support/run_program.hpp"

namespace quern::llm {
namespace {

using namespace fake_hub;
using programs::UsageError;

struct GgufHub : FakeHub {
    GgufHub() {
        files.clear();
        for (const char* name : {"README.md", "tiny-Q4_K_M.gguf", "tiny-Q8_0.gguf", "mmproj-tiny-Q8_0.gguf",
                                 "F16/tiny+x-F16-00001-of-00002.gguf", "F16/tiny+x-F16-00002-of-00002.gguf"})
            files[name] = name;
    }

    fs::path fetch_tag(const std::string& tag) const { return fetch_model("maker/tiny:" + tag, {}, settings); }
};

TEST_CASE("a tag chooses a model by whole words of its name", "[hub]") {
    const std::vector<std::string> files{"m.Q4_K.gguf",
                                         "m.Q4_K_M.gguf",
                                         "m-IQ4_NL.gguf",
                                         "m-BF16.gguf",
                                         "m-f16.gguf",
                                         "mmproj-m-f16.gguf",
                                         "m.imatrix.gguf",
                                         "m_q4_0.gguf",
                                         "m-Q4_0_4_4.gguf",
                                         "m-UD-Q2_K_XL.gguf",
                                         "m-Q3_K_S-imatrix-v2.gguf",
                                         "m-Q6_K.gguf",
                                         "m-Q6_K-00001-of-00002.gguf",
                                         "m-Q6_K-00002-of-00002.gguf",
                                         "Q8_0/big-00002-of-00002.gguf",
                                         "a-Q5_0.gguf",
                                         "b-Q5_0.gguf",
                                         "m-Q5_1.bin"};
    const auto models = gguf_models_in(files);
    const auto chosen = [&](const char* tag) { return choose_gguf("o/n", tag, models).files().front(); };
    CHECK(chosen("q4_k_m") == "m.Q4_K_M.gguf");
    CHECK(chosen("Q4_K") == "m.Q4_K.gguf");
    CHECK(chosen("F16") == "m-f16.gguf");
    CHECK(chosen("Q4_0") == "m_q4_0.gguf");
    CHECK(chosen("Q2_K_XL") == "m-UD-Q2_K_XL.gguf");
    CHECK(chosen("UD-Q2_K_XL") == "m-UD-Q2_K_XL.gguf");
    CHECK(chosen("Q3_K_S") == "m-Q3_K_S-imatrix-v2.gguf");
    CHECK(chosen("Q6_K") == "m-Q6_K.gguf");
    CHECK(chosen("Q8_0") == "Q8_0/big-00001-of-00002.gguf");
    CHECK(chosen("b-Q5_0.gguf") == "b-Q5_0.gguf");
    CHECK_ERROR(UsageError, "for 'Q5_0'; choose one of these:\n  o/n:a-Q5_0.gguf\n  o/n:b-Q5_0.gguf", chosen("Q5_0"));
    for (const char* tag : {"Q4_NL", "Q2_K", "Q5_1", "mmproj", ".gguf"}) CHECK_THROWS_AS(chosen(tag), UsageError);

    // Each line of the list chooses another model.
    std::istringstream list(test::message_of<UsageError>([&] { chosen(""); }));
    std::set<std::string> reached;
    for (std::string line; std::getline(list, line);)
        if (line.starts_with("  o/n:")) reached.insert(chosen(line.c_str() + 6));
    CHECK(reached.size() == 13);
}

TEST_CASE_METHOD(GgufHub, "a tag downloads its file and no other", "[hub]") {
    CHECK(fetch_tag("q8_0") == cache / (folder + "snapshots/c0ffee/tiny-Q8_0.gguf"));
    CHECK(cached("tiny-Q8_0.gguf") == "tiny-Q8_0.gguf");
    CHECK(cache.read(folder + "refs/main") == commit);
    for (const Request& request : hub.take_requests())
        CHECK(request.get_header_value("Authorization") == "Bearer secret");
    const auto requests = storage.take_requests();
    REQUIRE(requests.size() == 1);
    CHECK_FALSE(requests[0].has_header("Authorization"));
    CHECK_ERROR(UsageError, "reads none", fetch_model("maker/tiny:Q8_0", {.gguf = false}, settings));
}

TEST_CASE_METHOD(GgufHub, "a split file comes with all its parts, or not at all", "[hub]") {
    const std::string second = "F16/tiny+x-F16-00002-of-00002.gguf";
    SECTION("whole") {
        CHECK(fetch_tag("F16").filename() == "tiny+x-F16-00001-of-00002.gguf");
        CHECK(cached(second) == second);
        CHECK_THAT(storage.take_requests().at(0).target, ContainsSubstring("/F16/tiny%2Bx-"));
    }
    SECTION("a part is missing on the hub") {
        files.erase(second);
        CHECK_ERROR(DownloadError, "it has no " + second, fetch_tag("F16"));
        CHECK(storage.take_requests().empty());
    }
    SECTION("a part did not come") {
        storage_fault = [](const Request& request, Reply& reply) {
            if (request.path.ends_with("00002-of-00002.gguf")) reply = {403};
        };
        CHECK_THROWS_AS(fetch_tag("F16"), DownloadError);
        settings.offline = true;
        CHECK_ERROR(DownloadError, "is not in the cache", fetch_tag("F16"));
    }
}

TEST_CASE_METHOD(GgufHub, "without a tag, the only model is taken and several are listed", "[hub]") {
    // Such repositories hold no config, a token one, or the original's.
    const std::string config =
        GENERATE(as<std::string>(), "", R"({"model_type": "llama"})", fixture_file("config.json"));
    if (!config.empty()) files["config.json"] = config;
    const char* list = "choose one of these:\n  maker/tiny:F16\n  maker/tiny:Q4_K_M\n  maker/tiny:Q8_0";
    CHECK_ERROR(UsageError, list, fetch());
    CHECK_ERROR(UsageError, list, fetch_tag("Q2_K"));
    CHECK(storage.take_requests().empty());

    std::erase_if(files,
                  [](const auto& file) { return file.first.ends_with(".gguf") && !file.first.ends_with("Q8_0.gguf"); });
    CHECK(fetch().filename() == "tiny-Q8_0.gguf");
    CHECK(fetch_tag("latest") == fetch());
}

TEST_CASE_METHOD(FakeHub, "a repository with both kinds gives its folder, unless there is a tag", "[hub]") {
    CHECK_ERROR(UsageError, "has no GGUF model", fetch_model("maker/tiny:Q8_0", {}, settings));
    files["tiny-Q8_0.gguf"] = "quantized";
    const fs::path snapshot = fetch();
    commit = "beef";
    CHECK(fetch_model("maker/tiny:Q8_0", {}, settings).filename() == "tiny-Q8_0.gguf");
    settings.offline = true;
    CHECK(fetch() == snapshot);
}

TEST_CASE_METHOD(GgufHub, "cached GGUF files serve without the hub, from whichever commit", "[hub]") {
    const fs::path older = fetch_tag("F16");
    commit = "beef";
    const fs::path newer = fetch_tag("Q8_0");
    hub.take_requests();
    settings.offline = GENERATE(true, false);
    hub_fault = [](const Request&, Reply& reply) { reply = {503}; };
    CHECK(fetch_tag("f16") == older);
    CHECK(fetch_tag("Q8_0") == newer);
    CHECK_THROWS_AS(fetch_tag("Q4_K_M"), DownloadError);
    CHECK_THROWS_WITH(fetch(), ContainsSubstring(settings.offline ? "maker/tiny:F16" : "503"));
    CHECK(hub.take_requests().empty() == settings.offline);
}

TEST_CASE_METHOD(GgufHub, "a GGUF file that cannot be run is given up after its settings", "[hub]") {
    std::string& model = files["tiny-Q8_0.gguf"] = fixture_file("model.gguf");
    model.replace(model.find("llama", model.find("general.architecture")), 5, "mamba");
    // The rest is on offer, in pieces, to a client that goes on.
    storage_fault = [&](const Request&, Reply& reply) { reply.cut_after = model.size() / 4; };
    CHECK_ERROR(FileError, "'mamba' is not supported", fetch_tag("Q8_0"));
    CHECK(storage.take_requests().size() == 1);
    CHECK(fs::is_empty(cache / (folder + "blobs")));
}

TEST_CASE("a list of files is not trusted", "[hub]") {
    const auto files = R"({"sha": "c0ffee", "siblings": [{"rfilename": "../a.gguf"}, {"rfilename": "/b.gguf"},
        {"rfilename": "c//d.gguf"}, {"rfilename": "e\u001b.gguf"}, {"rfilename": "f/g h.gguf"}]})";
    CHECK(parse_listing(files).files == std::vector<std::string>{"f/g h.gguf"});
    for (const std::string& json : {std::string("<html>"), std::string(R"({"sha": "../x", "siblings": []})"),
                                    std::string(R"({"sha": "c0ffee", "siblings": [7]})"), std::string(1 << 20, '[')})
        CHECK_THROWS_AS(parse_listing(json), DownloadError);
}

TEST_CASE_METHOD(GgufHub, "a program takes a tagged name, and writes nothing into its cache", "[hub][programs]") {
    files["tiny-Q8_0.gguf"] = fixture_file("model.gguf");
    const test::ScratchFolder work;
    const auto export_graph = [&](const std::string& name, const fs::path& out) {
        return test::run_program("quern-llm", {"export", "-m", name, "-o", out}, "",
                                 {"env", "HF_HUB_OFFLINE=0", "HF_HUB_DISABLE_IMPLICIT_TOKEN=1",
                                  "HF_ENDPOINT=" + hub.url(), "HF_HUB_CACHE=" + cache.path().string()})
            .status;
    };
    const fs::path entry = cache / (folder + "snapshots/c0ffee/tiny-Q8_0.gguf");
    CHECK(export_graph("maker/tiny:Q8_0", entry) == 2);
    CHECK(hub.take_requests().empty());
    CHECK(export_graph("maker/tiny", work / "out") == 2);
    REQUIRE(export_graph("maker/tiny:Q8_0", work / "out") == 0);
    CHECK_FALSE(work.read("out").empty());

    fs::create_hard_link(fs::canonical(entry), work / "hard");
    for (const fs::path& out : {entry, fs::canonical(entry), work / "hard"})
        CHECK(export_graph("maker/tiny:Q8_0", out) == 2);
    CHECK((cached("tiny-Q8_0.gguf") == fixture_file("model.gguf")));
}

}  // namespace
}  // namespace quern::llm
