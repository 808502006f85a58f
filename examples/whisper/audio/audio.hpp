#pragma once

#include <cstdint>
#include <memory>
#include <set>
#include <string>
#include <vector>

namespace quern::whisper {

constexpr std::int64_t sample_rate = 16000;

/// A sound or video file as one channel at `sample_rate`, read a piece at a time and to the end of its data. No other
/// file is opened. Failures are FileErrors.
class Audio {
public:
    /// "-" is standard input.
    explicit Audio(const std::string& path);
    ~Audio();

    /// Appends to `samples` until it has `count`. Returns false if the sound ends before that.
    bool fill(std::vector<float>& samples, std::size_t count);
    /// What its user should know of the file, once it has ended.
    const std::set<std::string>& warnings() const;

private:
    struct Reader;
    std::unique_ptr<Reader> reader_;
};

}  // namespace quern::whisper
