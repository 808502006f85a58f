// How a reduction or a scan shares out a tensor among groups and items. See kernels/generic/reductions/walk.cl.
#pragma once

#include "quern/launch.hpp"

namespace quern::detail {

/// x as lines along one of its axes: that axis becomes the last, and the other axes of size 1 go.
Operand lines_along(Operand x, int axis);

struct Walk {
    enum class Purpose : std::uint8_t { reduction, scan };

    /// `lines` is a result of `lines_along`.
    Walk(const Capabilities& device, Operand lines, Purpose purpose);

    /// Whether a line may be more than one piece.
    bool is_split() const { return piece_length < x.shape.back().max(); }
    /// Memory for one value of each piece, as [lines, pieces].
    Operand partial_results(Workspace& workspace, Type type) const;
    /// Its local memory has a slot for each item, with room for 64-bit lanes.
    Launch launch(std::string file, std::string function) const;

    Operand x;
    /// Whether vectors and neighbouring items lie along a line, or across the lines.
    bool along = true;
    std::int64_t lanes = 1, group_size = 1, team = 1;
    /// The vectors that an item asks for at once.
    std::int64_t batch = 4;
    std::int64_t piece_length = 1;
    /// The lines, or vectors of them, that a CPU's group takes.
    std::int64_t turns = 1;

private:
    void share_out_on_cpu(const Capabilities& device, Purpose purpose);
    void share_out_on_gpu(const Capabilities& device, Purpose purpose);
    /// The groups that take one piece of all the lines.
    Size blocks() const;
    Size pieces() const;
};

}  // namespace quern::detail
