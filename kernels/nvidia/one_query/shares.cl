// How attend.cl divides its work. A group takes a share: GROUP_HEADS heads of q that have the same head of keys, and
// some of the keys. Each team of SLICES warps keeps a running softmax over some of those, and each of its warps has
// SLICE_PIECES pieces of a head. A piece is eight values of a cache, as they are stored.
// Past a head's width, it is zeros.
//
// Keys are taken in rounds, in each of which a team has KEYS_AT_ONCE runs of RUN_KEYS. A mask may hide most of a cache,
// so with one the shares take rounds in turns, and a team skips those in which it sees nothing.
#pragma own Piece Share Shared Places Rounds share_of load_piece mask_in_base_2 next_round
#pragma own find_places prefetch_first_round
#include "nvidia/ptx.cl"
#include "lib/attention/cache.cl"
#include "lib/lanes.cl"
#include "lib/attention/scores.cl"

#define BUNDLES (HEADS / GROUP_HEADS)
#define TEAMS (WARPS / SLICES)
#define TEAM (WARP / SLICES)
#define PIECES (KEY_WIDTH / 8)
#define PADDED_PIECES (SLICES * SLICE_PIECES)
#define HEAD_VECTORS (2 * PADDED_PIECES)
#define PIECE_VECTORS (BYTES_OF(K_TYPE) / 2)
#define ROUND_KEYS (KEYS_AT_ONCE * TEAMS * RUN_KEYS)
#ifdef MASK_TYPE
#define IS_MASKED 1
#else
#define IS_MASKED 0
#endif

typedef struct {
    uint4 vectors[PIECE_VECTORS];
} Piece;

typedef struct {
    int first_head, key_head;
    // It is one of `splits` that divide the keys.
    int split, splits, length, begin, end;
    // The rows in which a step's new key and new value belong, or -1.
    int2 fresh;
} Share;

typedef struct {
    // A step's new key and new value.
    Piece fresh[2][PADDED_PIECES];
    // In QUERY_TYPE. The spare vectors keep two heads out of each other's banks.
    uint4 q[GROUP_HEADS][PADDED_PIECES * BYTES_OF(QUERY_TYPE) / 2 + 4];
    // The front halves of all pieces, then the back halves, then a spare vector.
    float4 sums[TEAMS][GROUP_HEADS][HEAD_VECTORS + 1];
#if SLICES > 1
    // Each slice's part of the scores, for even rounds and for odd ones.
    float2 dots[2][WARPS][4 * GROUP_HEADS];
#endif
    float2 peak_and_total[GROUP_HEADS][TEAMS];
    int2 fresh_rows;
    float q_factors[GROUP_HEADS];
    int writes, ticket;
} Shared;

// There are groups enough for the longest sequence. Those that this one does not need get no keys.
INLINE Share share_of(const Args* a, int group, int groups) {
    const int length = length_of(a, 0), first_seen = FIRST_SEEN(length - 1), bundle = group % BUNDLES;
    const uint seen = length - first_seen;
    const bool is_short = MOST_SPLITS == 1 || seen <= ROUND_KEYS;
    const int split = group / BUNDLES, splits = is_short ? 1 : min((uint)groups / BUNDLES, CEIL_DIV(seen, SHARE_KEYS));
    const int count = IS_MASKED ? ROUND_KEYS : CEIL_DIV(seen, (uint)splits);
    const int begin = split < splits ? first_seen + split * count : length;
    return (Share){.first_head = bundle * GROUP_HEADS,
                   .key_head = bundle * GROUP_HEADS / (HEADS / KEY_HEADS),
                   .split = split,
                   .splits = splits,
                   .length = length,
                   .begin = begin,
                   .end = IS_MASKED ? length : min(begin + count, length)};
}

// The first team has one even without keys, since it may have the sinks.
#define HAS_RESULT(team) ((team) == 0 || share->begin + RUN_KEYS * (team) < share->end)
#define DISTANCE_OF(key) ((float)(share->length - 1 - (key)))
#define KEY_IN(row) ((global Piece*)K_ROW(0, share->key_head, row))
#define VALUE_IN(row) ((global Piece*)V_ROW(0, share->key_head, row))
// The row of a key that is past the share's end.
#define NO_ROW INT_MIN
#define ROW_OF(key) ((key) < share->end ? (int)row_of_key(a, 0, key) : NO_ROW)
#define IS_FRESH(row, fresh_row) (IS_STEP && (row) == (fresh_row))

// The rows of a lane's own keys in one round.
typedef struct {
    int rows[KEYS_AT_ONCE];
} Places;

// Zeros, if there is no such row or piece. The load stays where it is written, so that it can be asked for early.
INLINE Piece load_piece(const Args* a, const Share* share, bool of_value, int row, int number) {
    const uint exists = row != NO_ROW && (PADDED_PIECES == PIECES || number < PIECES);
    global const Piece* from = (of_value ? VALUE_IN(row) : KEY_IN(row)) + number;
    Piece piece;
    UNROLL for (int i = 0; i < PIECE_VECTORS; ++i) {
        uint x = 0, y = 0, z = 0, w = 0;
        asm volatile("{ .reg .pred p; setp.ne.u32 p, %5, 0; @p ld.global.v4.u32 {%0, %1, %2, %3}, [%4]; }"
                     : "+r"(x), "+r"(y), "+r"(z), "+r"(w)
                     : "l"(from->vectors + i), "r"(exists));
        piece.vectors[i] = (uint4)(x, y, z, w);
    }
    return piece;
}

// Unlike a load, this is right whatever is written later.
INLINE void prefetch_first_round(const Args* a, const Share* share) {
    const int lines = CEIL_DIV(KEY_WIDTH * BYTES_OF(K_TYPE), 128);
#pragma unroll 1
    for (int i = ITEM; i < min(ROUND_KEYS, share->end - share->begin) * lines; i += GROUP_SIZE) {
        const int row = row_of_key(a, 0, share->begin + i / lines);
        prefetch_to_l2((global const uchar*)KEY_IN(row) + i % lines * 128);
        prefetch_to_l2((global const uchar*)VALUE_IN(row) + i % lines * 128);
    }
}

#define MASK_OF(key) mask_of(a, mask_row(a, 0, share->first_head, 0), key)

// Scores are kept in base 2, for which the hardware has an exponential. A finite mask stays finite.
INLINE float mask_in_base_2(const Args* a, const Share* share, int key) {
    const float mask = key < share->end ? MASK_OF(key) : -INFINITY;
    return mask < -0x1p127f && mask > -INFINITY ? -FLT_MAX : mask * M_LOG2E_F;
}

// The rounds that a team has yet to take, among 32 from the one that begins at `first`.
typedef struct {
    int first;
    uint seen;
} Rounds;

#define ROUND_STEP (ROUND_KEYS * share->splits)
// The first round is asked for before the mask can be read, so it is never skipped.
#define ROUNDS_AFTER_FIRST {share->begin + (1 - 32) * ROUND_STEP, 0}

// The first key of the team's round after this one, which may lie past the end.
INLINE int next_round(const Args* a, const Share* share, Rounds* rounds, int first) {
    if (!IS_MASKED) return first + ROUND_KEYS;
    while (rounds->seen == 0) {
        if ((rounds->first += 32 * ROUND_STEP) >= share->end) return share->end;
        const int own = rounds->first + LANE * ROUND_STEP + TEAM * RUN_KEYS;
        bool seen = false;
        UNROLL for (int i = 0; i < KEYS_AT_ONCE * RUN_KEYS; ++i)
            seen |= MASK_OF(min(own + i / RUN_KEYS * TEAMS * RUN_KEYS + i % RUN_KEYS, share->end - 1)) != -INFINITY;
        rounds->seen = lanes_where(seen && own < share->end);
    }
    const int round = lowest_bit(rounds->seen);
    rounds->seen &= rounds->seen - 1;
    return rounds->first + round * ROUND_STEP;
}

INLINE Places find_places(const Args* a, const Share* share, int first) {
    Places places;
    UNROLL for (int i = 0; i < KEYS_AT_ONCE; ++i)
        places.rows[i] = ROW_OF(first + (i * TEAMS + TEAM) * RUN_KEYS + LANE / (32 / RUN_KEYS));
    return places;
}
