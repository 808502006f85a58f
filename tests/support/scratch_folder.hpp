#pragma once

#include <filesystem>
#include <fstream>
#include <random>
#include <sstream>

namespace quern::test {

/// A new, empty folder that is removed with all that it holds.
class ScratchFolder {
public:
    ScratchFolder() {
        do path_ = std::filesystem::temp_directory_path() / ("quern-test-" + std::to_string(std::random_device{}()));
        while (!std::filesystem::create_directory(path_));
    }
    ScratchFolder(const ScratchFolder&) = delete;
    ScratchFolder& operator=(const ScratchFolder&) = delete;
    ~ScratchFolder() {
        std::error_code ignored;
        std::filesystem::remove_all(path_, ignored);
    }

    const std::filesystem::path& path() const { return path_; }
    std::filesystem::path operator/(const std::string& name) const { return path_ / name; }

    void write(const std::string& name, const std::string& contents) const {
        std::filesystem::create_directories((path_ / name).parent_path());
        std::ofstream(path_ / name, std::ios::binary) << contents;
    }
    /// Empty if the file is missing.
    std::string read(const std::string& name) const {
        std::ostringstream contents;
        contents << std::ifstream(path_ / name, std::ios::binary).rdbuf();
        return contents.str();
    }

private:
    std::filesystem::path path_;
};

}  // namespace quern::test
