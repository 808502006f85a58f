// The running sums of each line. walk.cl says who takes what. A team starts from the totals of the pieces
// before its own, and walks on in rounds, in each of which an item takes RUN vectors in a row.
#include "lib/lanes.cl"
#include "generic/reductions/walk.cl"

typedef JOIN(SCALAR, LANES_ACROSS) Total;

// Sets `before` to the sum of `total` over the members before this one, and returns the sum over all. Members add up
// within blocks first, and then over the blocks.
INLINE Total scan_team(Total total, Total* before, local uchar* scratch) {
    *before = 0;
#if TEAM == 1
    return total;
#else
    enum { block = TEAM > 16 ? 16 : TEAM };
    local Total* members = TEAM_SLOTS((local Total*)scratch);
    local Total* blocks = members + GROUP_SIZE;
    const uint own_block = MEMBER / block, place = MEMBER % block;
    members[MEMBER * MEMBER_GAP] = total;
    barrier(CLK_LOCAL_MEM_FENCE);
    UNROLL for (uint k = 0; k < block - 1; ++k)
        if (k < place) *before += members[(own_block * block + k) * MEMBER_GAP];
    if (place == block - 1) blocks[own_block * MEMBER_GAP] = *before + total;
    barrier(CLK_LOCAL_MEM_FENCE);
    Total all = 0;
    UNROLL for (uint k = 0; k < TEAM / block; ++k) {
        if (k == own_block) *before += all;
        all += blocks[k * MEMBER_GAP];
    }
    return all;
#endif
}

INLINE Total earlier_pieces(const Args* a, const Share* share, local uchar* scratch) {
    Total sum = 0;
#ifdef TOTALS_TYPE
    const long start = (long)share->line * a->totals_line;
    for (Index piece = MEMBER; piece < share->piece && !share->is_spare; piece += TEAM)
        sum += LOAD(TOTALS_TYPE, LANES_ACROSS, a->totals, start + (long)piece * a->totals_piece);
    TEAM_REDUCE(sum, ADD, TEAM_SLOTS((local Total*)scratch), TEAM, MEMBER, MEMBER_GAP)
#endif
    return sum;
}

INLINE void scan(const Args* a, int group, int groups, local uchar* scratch) {
    for (int turn = 0; turn < TURNS; ++turn) {
        const Share share = share_of(a, group, turn);
        if (GROUP_SIZE == 1 && share.is_spare) return;
        const Index end = share.is_spare ? 0 : share.end;
        const long y_start = Y_AT(share.line);
        Total carried = earlier_pieces(a, &share, scratch);
        for (Index round = share.begin; round < share.end; round += TEAM * RUN * LANES_ALONG) {
            const Index first = round + MEMBER * RUN * LANES_ALONG;
            union { Real all; Total each[LANES_ALONG]; } sums[RUN];
            UNROLL for (int k = 0; k < RUN; ++k)
                sums[k].all = first + k * LANES_ALONG < end ? load_at(a, &share, first + k * LANES_ALONG) : (Real)0;
            Total total = 0, before;
            UNROLL for (int k = 0; k < RUN; ++k)
                UNROLL for (int lane = 0; lane < LANES_ALONG; ++lane) sums[k].each[lane] = total += sums[k].each[lane];
            total = scan_team(total, &before, scratch);
            UNROLL for (int k = 0; k < RUN; ++k) {
                const Index at = first + k * LANES_ALONG;
                const Real y = sums[k].all + (carried + before);
                if (at < end) STORE(Y_TYPE, LANES, a->y, y_start + at * (long)a->y_step, y);
            }
            carried += total;
        }
    }
}
