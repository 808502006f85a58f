#include "whisper/audio/audio.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <optional>

#include "whisper/audio/tags.hpp"
#include "whisper/audio/track.hpp"

namespace quern::whisper {

struct Audio::Reader {
    explicit Reader(const std::string& path) : file(path) { track.emplace(file, 0, gap_allowance); }

    /// Whether there is more than tags, zeros and a few stray bytes from `offset` on.
    bool has_more_from(std::int64_t offset) {
        constexpr std::int64_t stray_bytes = 64, block_bytes = 1 << 12;
        const std::int64_t end = start_of_last_tags(file, offset);
        for (std::int64_t at = skip_tags(file, offset); at + stray_bytes < end; at += block_bytes)
            if (file.read(at, std::min(block_bytes, end - at)).find_first_not_of('\0') != std::string::npos)
                return true;
        return false;
    }

    void read_more() {
        if (track->play(mixer)) return;
        for (const std::string& warning : track->warnings())
            warnings.insert(fmt::format("{}: {}", file.name(), warning));
        const std::int64_t next = track->next_part();
        track.reset();
        if (!has_more_from(next)) return mixer.flush();
        constexpr int most_parts = 10'000;
        if (++parts > most_parts)
            file.fail(fmt::format("it joins more than {} recordings, which is Quern's limit", most_parts));
        track.emplace(file, next, gap_allowance);
    }

    FileBytes file;
    std::vector<float> ready;
    Mixer mixer{file, ready};
    /// A few bytes can state a gap of any length, so all gaps together may last this many seconds.
    double gap_allowance = 12 * 3600;
    int parts = 1;
    /// None at the end.
    std::optional<Track> track;
    std::set<std::string> warnings;
};

Audio::Audio(const std::string& path) : reader_(std::make_unique<Reader>(path)) {}

Audio::~Audio() = default;

bool Audio::fill(std::vector<float>& samples, std::size_t count) {
    std::vector<float>& ready = reader_->ready;
    while (samples.size() < count) {
        while (ready.empty() && reader_->track) reader_->read_more();
        if (ready.empty()) return false;
        const auto taken = ready.begin() + static_cast<std::ptrdiff_t>(std::min(ready.size(), count - samples.size()));
        samples.insert(samples.end(), ready.begin(), taken);
        ready.erase(ready.begin(), taken);
    }
    return true;
}

const std::set<std::string>& Audio::warnings() const { return reader_->warnings; }

}  // namespace quern::whisper
