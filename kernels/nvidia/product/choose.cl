// How one warp finds a token's best experts. Each lane has the ranks of a run of them, and in each turn the lane with
// the greatest gives it up.
#pragma own greatest_rank choose_in_warp
#include "generic/product/shares.cl"

#define LANE_EXPERTS CEIL_DIV(EXPERTS, 32)

INLINE int greatest_rank(int rank) {
#if REDUCES_IN_ONE_STEP
    asm volatile("redux.sync.max.s32 %0, %0, 0xffffffff;" : "+r"(rank));
#else
    UNROLL for (int mask = 1; mask < 32; mask *= 2) rank = max(rank, integer_xor(rank, mask));
#endif
    return rank;
}

// Fills the first `count` of `chosen`. Of equal scores, the first is the better.
INLINE void choose_in_warp(const Args* a, long token, int count, local int* chosen) {
    const int first = LANE * LANE_EXPERTS;
    const uint lanes_before = (1u << LANE) - 1;
    int ranks[LANE_EXPERTS];
    UNROLL for (int i = 0; i < LANE_EXPERTS; ++i) ranks[i] = rank_of_expert(a, token, first + i);
#pragma unroll 1
    for (int turn = 0; turn < count; ++turn) {
        int best = ranks[0], own = 0;
        UNROLL for (int i = 1; i < LANE_EXPERTS; ++i) best = max(best, ranks[i]);
        const bool has_greatest = greatest_rank(best) == best;
        UNROLL for (int i = LANE_EXPERTS - 1; i >= 0; --i) own = ranks[i] == best ? i : own;
        const bool gives = (lanes_where(has_greatest) & lanes_before) == 0 && has_greatest;
        UNROLL for (int i = 0; i < LANE_EXPERTS; ++i) ranks[i] = gives && i == own ? NO_RANK : ranks[i];
        if (gives) chosen[turn] = first + own;
    }
}
