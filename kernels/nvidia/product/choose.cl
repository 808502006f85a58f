// How one warp finds a token's best experts. Each lane has the ranks of a run of them, and in each turn the lane with
// the greatest gives it up.
#pragma own greatest_rank has_blank_score choose_in_warp
#include "generic/product/shares.cl"
#include "nvidia/watch.cl"

#define LANE_EXPERTS CEIL_DIV(EXPERTS, 32)
#define FOR_EACH_EXPERT UNROLL for (int i = 0; i < LANE_EXPERTS; ++i)

INLINE int greatest_rank(int rank) {
#if REDUCES_IN_ONE_STEP
    asm volatile("redux.sync.max.s32 %0, %0, 0xffffffff;" : "+r"(rank));
#else
    UNROLL for (int mask = 1; mask < 32; mask *= 2) rank = max(rank, integer_xor(rank, mask));
#endif
    return rank;
}

INLINE bool has_blank_score(const float scores[LANE_EXPERTS]) {
    bool found = false;
    FOR_EACH_EXPERT found |= is_blank(scores[i]);
    return found;
}

// Fills the first `count` of `chosen`. Of equal scores, the first is the better.
INLINE void choose_in_warp(const Args* a, long token, int count, local int* chosen) {
    const int first = LANE * LANE_EXPERTS;
    const uint lanes_before = (1u << LANE) - 1;
    global const float* row = (global const float*)a->scores + token * EXPERTS;
    float scores[LANE_EXPERTS];
    FOR_EACH_EXPERT scores[i] = load_watched(row + min(first + i, EXPERTS - 1));
    WHILE_MISSING(has_blank_score(scores)) FOR_EACH_EXPERT scores[i] = load_watched(row + min(first + i, EXPERTS - 1));
    int ranks[LANE_EXPERTS];
    FOR_EACH_EXPERT ranks[i] = rank_of_expert(a, first + i, scores[i]);
#pragma unroll 1
    for (int turn = 0; turn < count; ++turn) {
        int best = ranks[0], own = 0;
        UNROLL for (int i = 1; i < LANE_EXPERTS; ++i) best = max(best, ranks[i]);
        const bool has_greatest = greatest_rank(best) == best;
        UNROLL for (int i = LANE_EXPERTS - 1; i >= 0; --i) own = ranks[i] == best ? i : own;
        const bool gives = (lanes_where(has_greatest) & lanes_before) == 0 && has_greatest;
        FOR_EACH_EXPERT ranks[i] = gives && i == own ? NO_RANK : ranks[i];
        if (gives) chosen[turn] = first + own;
    }
}
