// Lets a persistent kernel run wholly or not at all. Once all its groups have been seen to be resident, it gives up no
// wait, so it may change state in ways that could not be repeated. See graph/src/plan/stalls.hpp.
#pragma once
#include "lib/common.cl"

// For one item of each group. `roll` counts them. The first to lose patience makes it negative, unless the last has
// just come, so all get the same answer. The host sees that number, and clears it. Where it does not wait to
// look, it gives a `stall_code` other than zero.
INLINE bool all_groups_answer(volatile global int* roll, uint most_polls, global uchar* fault, int stall_code) {
    int seen = atomic_inc(roll) + 1;
    for (uint polls = 0; seen >= 0 && seen < (int)get_num_groups(0); ++polls) {
        if (polls >= most_polls) atomic_cmpxchg(roll, seen, INT_MIN);
        seen = *roll;
    }
    if (seen < 0 && stall_code != 0) report_fault(fault, stall_code, 0);
    return seen >= 0;
}
