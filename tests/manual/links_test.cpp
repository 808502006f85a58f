// The README and the manual hold together.
#include <filesystem>
#include <regex>
#include <set>
#include <sstream>

#include "runtime/src/base/text.hpp"
#include "runtime/src/os/os.hpp"
#include "tests/support/catch.hpp"

namespace quern::test {
namespace {

namespace fs = std::filesystem;

const fs::path repository = QUERN_FIXTURES "/../..";

std::vector<fs::path> manual_pages() {
    std::vector<fs::path> pages;
    for (const auto& entry : fs::directory_iterator(repository / "docs"))
        if (entry.path().extension() == ".md") pages.push_back(entry.path());
    return pages;
}

/// The first group of each match, outside blocks of code.
std::set<std::string> matches_in(const fs::path& page, const std::regex& pattern) {
    std::set<std::string> found;
    std::istringstream text(detail::read_file(page).value());
    bool in_code = false;
    for (std::string line; std::getline(text, line);) {
        in_code = in_code != line.starts_with("```");
        for (std::sregex_iterator match(line.begin(), line.end(), pattern), end; !in_code && match != end; ++match)
            found.insert(match->str(1));
    }
    return found;
}

std::set<std::string> links_in(const fs::path& page) { return matches_in(page, std::regex(R"(\]\(([^):]+)\))")); }

/// As GitHub makes them of the headings.
std::set<std::string> anchors_in(const fs::path& page) {
    const std::regex punctuation("[^a-z0-9_ -]"), space(" ");
    std::set<std::string> anchors;
    for (const std::string& heading : matches_in(page, std::regex("^#+ (.*)")))
        anchors.insert(
            std::regex_replace(std::regex_replace(detail::lower_case(heading), punctuation, ""), space, "-"));
    return anchors;
}

TEST_CASE("each link of the manual leads to a file and a heading", "[manual]") {
    std::vector<fs::path> pages = manual_pages();
    pages.insert(pages.end(), {repository / "README.md", repository / "CHANGELOG.md"});
    for (const fs::path& page : pages)
        for (const std::string& link : links_in(page)) {
            INFO(page.filename() << " links to " << link);
            const std::size_t hash = link.find('#');
            const fs::path target = hash == 0 ? page : page.parent_path() / link.substr(0, hash);
            REQUIRE(fs::exists(target));
            if (hash != std::string::npos) CHECK(anchors_in(target).contains(link.substr(hash + 1)));
        }
}

TEST_CASE("the README lists each page of the manual", "[manual]") {
    const std::set<std::string> listed =
        matches_in(repository / "README.md", std::regex(R"(^\| \[.*\]\(docs/(.*?)\))"));
    for (const fs::path& page : manual_pages()) {
        INFO(page.filename());
        CHECK(listed.contains(page.filename().string()));
    }
}

}  // namespace
}  // namespace quern::test
