// ROW_FILE, a norm or a softmax, with its reductions done by sub-groups. A row's team is a whole number of them, and a
// team of one needs neither local memory nor a barrier.
#include "lib/sub_groups.cl"
#include "lib/rows/reduce.cl"

// Rows fold with ADD or fmax. The name of the second may be a driver's macro, so they are told apart by what they do.
#define OVER_LANES(value, combine) \
    (combine(1.0f, 1.0f) == 2 ? sub_group_reduce_add(value) : sub_group_reduce_max(value))

#undef TEAM_REDUCE
#define TEAM_REDUCE(value, combine, slots, size, member, gap)                  \
    value = OVER_LANES(value, combine);                                        \
    if ((size) > SUB_GROUP_SIZE) {                                             \
        if (LANE == 0) (slots)[(member) / SUB_GROUP_SIZE * (gap)] = value;     \
        barrier(CLK_LOCAL_MEM_FENCE);                                          \
        value = (slots)[0];                                                    \
        UNROLL for (int next_ = 1; next_ < (size) / SUB_GROUP_SIZE; ++next_)   \
            value = combine(value, (slots)[next_ * (gap)]);                    \
        barrier(CLK_LOCAL_MEM_FENCE);                                          \
    }

#include ROW_FILE
