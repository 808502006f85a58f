// What first-use checks have found, in one file for each check on each device and driver.
//
// The first line is "quern verdict 1". The second names the variant, and the third is "agrees" or tells the difference.
#pragma once

#include <optional>
#include <string>

#include "quern/device.hpp"

namespace quern::detail {

class Verdict {
public:
    /// `subject` is one line for the reader. `code` is all else that the verdict depends on.
    Verdict(const Device& device, const std::string& subject, std::string_view code);

    /// The difference, which is empty if there was none. Nothing if the check has not run, or its file is damaged.
    std::optional<std::string> recall() const;
    /// Where the cache cannot be written, it is kept until the process ends.
    void keep(const std::string& difference) const;

private:
    std::string heading_;
    std::filesystem::path path_;
    bool on_disk_;
};

}  // namespace quern::detail
