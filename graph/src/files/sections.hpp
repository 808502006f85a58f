// The bytes of a graph file: its head, where its parts lie, and their checksums.
#pragma once

#include "runtime/src/files/header.hpp"

namespace quern::detail {

struct GraphSections {
    std::uint64_t version;
    Bytes description, data;
};

/// Whether the bytes start as a graph file does, or are cut off while they do.
bool starts_as_graph(Bytes file);

/// Throws a FileError unless the version is known, the lengths match the file's, and the description is undamaged.
GraphSections sections_of(Bytes file);

/// The weight of a tensor whose data end with their checksum. Its first read compares that, so that loading need not
/// read any weight. A mismatch is a FileError that starts with `path`.
Weight checked_weight(StoredTensor tensor, const std::string& path, const FileBytes& file);

}  // namespace quern::detail
