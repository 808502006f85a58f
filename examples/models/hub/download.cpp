#include "models/hub/download.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <openssl/evp.h>

#include <array>
#include <cerrno>
#include <cstring>
#include <fstream>

#include "common/os.hpp"
#include "common/progress_line.hpp"

namespace quern::llm {
namespace {

namespace fs = std::filesystem;
using programs::OpenFile;

[[noreturn]] void fail_to_write(const fs::path& path) {
    throw FileError(fmt::format("cannot write {}: {}", path.string(), std::strerror(errno)));
}

OpenFile open_to_append(const fs::path& path) {
    fs::create_directories(path.parent_path());
    OpenFile file = programs::open_file(path, "ab");
    if (!file) fail_to_write(path);
    return file;
}

/// The lock lasts until the file is closed. Python's client takes the same one.
OpenFile take_lock(const Download& job) {
    OpenFile file = open_to_append(job.lock);
    if (!programs::try_to_lock(file.get()) && errno == EWOULDBLOCK) {
        fmt::print(stderr, "waiting for another process that is downloading {}\n", job.name);
        if (!programs::wait_for_lock(file.get())) fail_to_write(job.lock);
    }
    return file;
}

std::int64_t size_of(const fs::path& path) {
    return fs::exists(path) ? static_cast<std::int64_t>(fs::file_size(path)) : 0;
}

/// In lower-case hexadecimal.
std::string sha256_of_file(const fs::path& path) {
    const auto check = [](bool succeeded) {
        if (!succeeded) throw DownloadError("OpenSSL cannot compute a SHA-256");
    };
    const std::unique_ptr<EVP_MD_CTX, void (*)(EVP_MD_CTX*)> context(EVP_MD_CTX_new(), EVP_MD_CTX_free);
    check(context && EVP_DigestInit_ex(context.get(), EVP_sha256(), nullptr) == 1);
    std::array<char, 1 << 16> piece{};
    for (std::ifstream file(path, std::ios::binary); !file.eof();) {
        if (!file.read(piece.data(), piece.size()) && !file.eof())
            throw FileError(fmt::format("cannot read {}", path.string()));
        check(EVP_DigestUpdate(context.get(), piece.data(), file.gcount()) == 1);
    }
    std::array<unsigned char, 32> digest{};
    check(EVP_DigestFinal_ex(context.get(), digest.data(), nullptr) == 1);
    return fmt::format("{:02x}", fmt::join(digest, ""));
}

/// Returns the size at which to ask again. A file that is refused is not kept.
std::int64_t inspect_start(const Download& job, const fs::path& partial, std::int64_t have) {
    try {
        return job.inspect(partial) || have >= most_inspected_bytes ? INT64_MAX : 2 * have;
    } catch (const Error&) {
        fs::remove(partial);
        throw;
    }
}

/// Asks once for the bytes that `partial` lacks.
void fetch_rest(const Download& job, const fs::path& partial) {
    const OpenFile file = open_to_append(partial);
    std::int64_t have = size_of(partial);
    http::Request request = job.request;
    request.first_byte = have;
    programs::ProgressLine progress;
    const std::string task = fmt::format("downloading {} ({:.1f} MB)", job.name, static_cast<double>(job.size) / 1e6);

    bool started = false;
    std::int64_t next_inspection = job.inspect ? 1 : INT64_MAX;
    const auto receive = [&](const http::Response& response, std::string_view bytes) {
        if (!started && response.status == 200) {
            fs::resize_file(partial, have = 0);  // The server ignores ranges, and sends it all.
        } else if (!started && !response.header("content-range").starts_with(fmt::format("bytes {}-", have))) {
            throw DownloadError(fmt::format("the server sent the wrong part of {}", job.name));
        }
        started = true;
        if (std::ssize(bytes) > job.size - have) {
            std::fflush(file.get());
            fs::remove(partial);
            throw DownloadError(
                fmt::format("{} is longer than the {} bytes that the hub announced", job.name, job.size));
        }
        if (std::fwrite(bytes.data(), 1, bytes.size(), file.get()) != bytes.size()) fail_to_write(partial);
        have += std::ssize(bytes);
        if (have >= next_inspection) {
            if (std::fflush(file.get()) != 0) fail_to_write(partial);
            next_inspection = inspect_start(job, partial, have);
        }
        if (job.shows_progress) progress.update(task, have, job.size);
    };
    const http::Response response = http::get(request, receive);

    if (response.status != 200 && response.status != 206)
        throw DownloadError("the server " + response.refusal_of(job.name));
    if (have < job.size) throw DownloadError(fmt::format("{} ended after {} of {} bytes", job.name, have, job.size));
    if (!programs::flush_to_disk(file.get())) fail_to_write(partial);
}

}  // namespace

void download(const Download& job) {
    if (fs::exists(job.target)) return;
    const OpenFile lock = take_lock(job);
    if (fs::exists(job.target)) return;

    const fs::path partial = job.target.string() + ".incomplete";
    if (size_of(partial) > job.size) fs::remove(partial);
    open_to_append(partial);  // An empty file needs no request, but must exist.

    // A broken transfer is tried again for as long as each try gets further than all before it.
    for (std::int64_t furthest = size_of(partial); furthest < job.size; furthest = size_of(partial)) {
        try {
            fetch_rest(job, partial);
        } catch (const DownloadError&) {
            if (size_of(partial) <= furthest) throw;
        }
    }
    // The bytes of earlier tries count too, so the file is read again.
    if (!job.sha256.empty() && sha256_of_file(partial) != job.sha256) {
        fs::remove(partial);
        throw DownloadError(
            fmt::format("{} does not have the SHA-256 that the hub announced, and was discarded; try again", job.name));
    }
    fs::rename(partial, job.target);
}

}  // namespace quern::llm
