// A group takes a token. An expert's place is the number of those that beat it, so no expert waits for another, and
// most find after a few comparisons that they have none.
#pragma own place_of choose_experts
#include "lib/lanes.cl"
#include "generic/product/shares.cl"

#define RANK_RUNS CEIL_DIV(EXPERTS, 16)

// USED or more if the expert is not chosen. Of equal scores, the first is the better.
INLINE int place_of(int expert, local const int* ranks) {
    const int own = ranks[expert];
    int place = 0;
    for (int run = 0; run < RANK_RUNS && place < USED; ++run) {
        // A comparison of vectors gives -1 where it holds.
        const int16 is_earlier = lane_numbers16 + 16 * run < (int16)expert;
        const int16 beats = ((local const int16*)ranks)[run] > own + is_earlier;
        const int4 counts = beats.lo.lo + beats.lo.hi + beats.hi.lo + beats.hi.hi;
        place -= counts.x + counts.y + counts.z + counts.w;
    }
    return place;
}

INLINE void choose_experts(const Args* a, int group, int groups, local uchar* scratch) {
    local int* ranks = (local int*)scratch;
    local int* chosen = ranks + 16 * RANK_RUNS;
    AWAIT_INPUTS();
    for (int expert = ITEM; expert < 16 * RANK_RUNS; expert += GROUP_SIZE)
        ranks[expert] = rank_of_expert(a, expert, score_of(a, group, min(expert, EXPERTS - 1)));
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int expert = ITEM; expert < EXPERTS; expert += GROUP_SIZE) {
        const int place = place_of(expert, ranks);
        if (place < USED) chosen[place] = expert;
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    store_choices(a, group, chosen, ITEM, GROUP_SIZE);
}
