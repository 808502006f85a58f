// The sum of each piece of each line, or with GREATEST its greatest value. walk.cl says who takes what.
//
// For argmax, the first launch turns values into KEYS, whose greatest is the first greatest value's, and the last
// launch turns that key into an INDEX.
#include "lib/lanes.cl"
#include "generic/reductions/walk.cl"

#if KEYS
#include "generic/sorting/rank.cl"
#define PART long
#else
#define PART SCALAR
#endif
typedef JOIN(PART, LANES) Parts;
typedef JOIN(PART, LANES_ACROSS) Result;

#if !GREATEST
#define NOTHING 0
#define FOLD(x, y) ((x) + (y))
#elif KEYS || INTEGERS
#define NOTHING LONG_MIN
#define FOLD(x, y) max(x, y)
#else
#define NOTHING (-INFINITY)
#define FOLD(x, y) ((((x) > (y)) | ((x) != (x))) ? (x) : (y))
#endif

INLINE Parts part_at(const Args* a, const Share* share, Index at) {
#if KEYS
    const Word position = (Word)((uint)at) + (ALONG ? CONVERT(uint, LANES, LANE_NUMBERS) : (Word)0);
    return upsample(rank_of(load_at(a, share, at)), ~position);
#else
    return load_at(a, share, at);
#endif
}

// Of the item's own values. It asks for a BATCH of vectors at once, and folds those as a tree.
INLINE Result fold_share(const Args* a, const Share* share) {
    const Index gap = TEAM * LANES_ALONG;
    Parts folded = NOTHING;
    Index at = share->begin + MEMBER * LANES_ALONG;
    for (; at + (BATCH - 1) * gap < share->end; at += BATCH * gap) {
        Parts batch[BATCH];
        UNROLL for (int k = 0; k < BATCH; ++k) batch[k] = part_at(a, share, at + k * gap);
        UNROLL for (int k = BATCH - 1; k > 0; --k) batch[k & (k - 1)] = FOLD(batch[k & (k - 1)], batch[k]);
        folded = FOLD(folded, batch[0]);
    }
    for (; at < share->end; at += gap) {
        const Parts part = part_at(a, share, at);
        folded = FOLD(folded, part);
    }
#if ALONG
    union { Parts all; PART each[LANES]; } lanes = {folded};
    UNROLL for (int k = LANES - 1; k > 0; --k) lanes.each[k & (k - 1)] = FOLD(lanes.each[k & (k - 1)], lanes.each[k]);
    return lanes.each[0];
#else
    return folded;
#endif
}

INLINE void reduce(const Args* a, int group, int groups, local uchar* scratch) {
    for (int turn = 0; turn < TURNS; ++turn) {
        const Share share = share_of(a, group, turn);
        if (GROUP_SIZE == 1 && share.is_spare) return;
        Result result = NOTHING;
        if (!share.is_spare) result = fold_share(a, &share);
        TEAM_REDUCE(result, FOLD, TEAM_SLOTS((local Result*)scratch), TEAM, MEMBER, MEMBER_GAP)
#if INDEX
        result = ~result & 0xffffffffL;
#elif !INTEGERS && !GREATEST
        result /= (float)a->divisor;
#endif
        const long at = (long)share.line * a->y_line + (long)share.piece * a->y_piece;
        if (MEMBER == 0 && !share.is_spare) STORE(Y_TYPE, LANES_ACROSS, a->y, at, result);
    }
}
