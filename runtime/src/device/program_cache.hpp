#pragma once

#include <filesystem>
#include <mutex>
#include <unordered_map>

#include "quern/capabilities.hpp"
#include "runtime/src/device/queue.hpp"

namespace quern::detail {

/// What the compiler is told along with this source.
std::string build_options(const Capabilities& device, std::string_view source);

/// Builds each program once. Binaries are kept in memory and on disk, keyed by source, options, device and driver.
/// A disk cache that is damaged or cannot be written costs time, and nothing else.
class ProgramCache {
public:
    ProgramCache(const cl::Context& context, const cl::Device& device, const Capabilities& capabilities,
                 std::filesystem::path directory);

    /// Throws a BuildError that holds the compiler's log. Safe to call from several threads.
    Program get(const std::string& source);
    /// The most items that a work-group of this kernel may have.
    std::int64_t group_size_limit(const Program& program, const std::string& kernel) const;

private:
    Program compile(const std::string& source, const std::string& options) const;
    Program from_binary(std::string_view binary, const std::string& options) const;
    Program load(const std::filesystem::path& file, const std::string& key, const std::string& options) const;
    void save(const std::filesystem::path& file, const std::string& key, const Program& program) const;

    std::shared_ptr<cl::Context> context_;
    std::shared_ptr<cl::Device> device_;
    const Capabilities& capabilities_;
    std::filesystem::path directory_;
    std::mutex mutex_;
    std::unordered_map<std::string, Program> programs_;
};

}  // namespace quern::detail
