// Reductions over a work-group or a part of one, in a fixed order. Every item gets the result.
#pragma once
#include "lib/common.cl"

// Folds `value` with `combine` over a team of `size` items, a power of two, of which this one is number `member`. Its
// slots in local memory lie `gap` apart. A few members fold the slots, and then all fold those few results.
#define TEAM_REDUCE(value, combine, slots, size, member, gap)                          \
    if ((size) > 1) {                                                                  \
        enum { heads_ = (size) > 64 ? 16 : (size) > 16 ? 8 : (size) > 2 ? 4 : 2 };     \
        (slots)[(member) * (gap)] = value;                                             \
        barrier(CLK_LOCAL_MEM_FENCE);                                                  \
        if ((size) > heads_) {                                                         \
            if ((member) < heads_) {                                                   \
                UNROLL for (int next_ = heads_; next_ < (size); next_ += heads_)       \
                    value = combine(value, (slots)[((member) + next_) * (gap)]);       \
                (slots)[(member) * (gap)] = value;                                     \
            }                                                                          \
            barrier(CLK_LOCAL_MEM_FENCE);                                              \
        }                                                                              \
        value = (slots)[0];                                                            \
        UNROLL for (int next_ = 1; next_ < heads_; ++next_)                            \
            value = combine(value, (slots)[next_ * (gap)]);                            \
        barrier(CLK_LOCAL_MEM_FENCE);                                                  \
    }

// The same over the whole group, through GROUP_SIZE `slots`.
#define GROUP_REDUCE(value, combine, slots) TEAM_REDUCE(value, combine, slots, GROUP_SIZE, ITEM, 1)
#define ADD(a, b) ((a) + (b))
