// What the writer and the reader of graph files agree on. See docs/graph-files.md.
#pragma once

#include <array>

#include "graph/src/ir/graph_data.hpp"
#include "runtime/src/files/header.hpp"
#include "runtime/src/formats/shapes.hpp"

namespace quern::detail {

constexpr std::uint64_t graph_file_version = 1;
/// Of the data section within the file, and of each tensor within that.
constexpr std::int64_t graph_file_alignment = 64;
/// A CRC-32 follows the description, and each tensor.
using Checksum = std::uint32_t;
/// What such a part takes with its checksum and the padding after that.
constexpr std::int64_t part_bytes(std::int64_t bytes) {
    return round_up(bytes + std::int64_t{sizeof(Checksum)}, graph_file_alignment);
}

/// The numbers between the magic and the description.
struct GraphFileHead {
    std::uint64_t version = graph_file_version;
    std::uint64_t description_bytes = 0;
    std::uint64_t data_bytes = 0;
};
constexpr std::int64_t description_start = graph_file_magic.size() + sizeof(GraphFileHead);

/// The key under which each kind of `Attributes::Field` is written, in the order of that variant.
constexpr std::array<std::string_view, std::variant_size_v<Attributes::Field>> attribute_kinds{"integer", "real",
                                                                                               "text", "size", "shape"};

/// The attributes that follow from an op's name or that only fusion changes, with the values that they have before it.
/// Files leave them out, so that fusion is free to change, and never meets a form that it did not make.
///
/// Throws a GraphError for an op that only fusion or training makes.
Attributes implied_attributes(const OpDefinition& definition);

/// Throws a GraphError unless these, with the implied ones, are exactly the attributes that the format gives the op. An
/// op would pass over one that it does not know, and make up one that is missing. An app's op may have any.
void check_attributes(const OpDefinition& definition, const Attributes& attributes);

}  // namespace quern::detail
