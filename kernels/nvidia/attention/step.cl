// One token's attention, with its rope and its write to the cache. A group takes GROUP_HEADS heads of q that share a
// head of keys, and one share of the keys. Each warp keeps a running softmax over some of those. The warps' results
// meet in local memory, and the last group of a head to finish joins the shares.
// The new key and value come from local memory, so no group depends on the one that writes them to the cache.
//
// KEYS_FILE gives the type Rows, which is a round of keys and values, and these functions:
//   load_rows(rows, a, share)            asks for the first round
//   attend_to(rows, a, share, shared)    leaves the warp's sums, peaks and totals in local memory
#pragma own Piece Share Shared piece_of row_in load_piece load_fresh finish attention_step
#include "nvidia/ptx.cl"
#include "lib/lanes.cl"
#include "lib/attention/scores.cl"
#include "lib/index.cl"
#if TURNED
#include "lib/attention/rotation.cl"
#endif

#define BUNDLES (HEADS / GROUP_HEADS)
#define PART (WIDTH + 2)
// A piece is eight values of a cache, as they are stored.
#define PIECES (WIDTH / 8)
#define PIECE_VECTORS (BYTES_OF(KEY_CACHE_TYPE) / 2)

typedef struct {
    uint4 vectors[PIECE_VECTORS];
} Piece;

typedef struct {
    int first_head, key_head, begin, end;
    // Where the new key and value belong, or -1.
    int fresh_key;
    bool takes_sinks;
} Share;

typedef struct {
    // The group's heads of q, then the new key, then the new value.
    float fresh[GROUP_HEADS + 2][WIDTH];
    float sums[WARPS][GROUP_HEADS][WIDTH];
    float2 peak_and_total[WARPS][GROUP_HEADS];
    int arrival;
} Shared;

INLINE Piece piece_of(local const float* values) {
    Piece piece;
    const float4 low = ((local const float4*)values)[0], high = ((local const float4*)values)[1];
    piece.vectors[0] = as_uint4(low), piece.vectors[PIECE_VECTORS - 1] = as_uint4(high);
    if (PIECE_VECTORS == 1) piece.vectors[0] = pack_eight_f16(low, high);
    return piece;
}

#define FRESH_KEY(piece) piece_of(shared->fresh[GROUP_HEADS] + 8 * (piece))
#define FRESH_VALUE(piece) piece_of(shared->fresh[GROUP_HEADS + 1] + 8 * (piece))

INLINE global Piece* row_in(global uchar* cache, const Share* share, long key) {
    return (global Piece*)cache + (key * KEY_HEADS + share->key_head) * PIECES;
}

// Zeros, if the key is past the share's end.
INLINE Piece load_piece(global uchar* cache, const Share* share, int key, int number) {
    Piece piece;
    UNROLL for (int v = 0; v < PIECE_VECTORS; ++v)
        piece.vectors[v] = key < share->end ? row_in(cache, share, key)[number].vectors[v] : 0;
    return piece;
}

#include KEYS_FILE

INLINE void load_fresh(const Args* a, local Shared* shared, int first_head, int key_head) {
    for (int i = ITEM; i < (GROUP_HEADS + 2) * WIDTH / 2; i += GROUP_SIZE) {
        const int row = i / (WIDTH / 2), pair = i % (WIDTH / 2);
        global const float* from = row < GROUP_HEADS
                                       ? (global const float*)a->q + (first_head + row) * WIDTH
                                       : (global const float*)(row == GROUP_HEADS ? a->k : a->v) + key_head * WIDTH;
#if TURNED
        const int2 places = places_of(pair);
        const float2 given = (float2)(from[places.x], from[places.y]),
                     turned = rotated(given, rotation_of(a, 0, pair), pair);
        const float2 x = row <= GROUP_HEADS ? turned : given;
#else
        const int2 places = (int2)(2 * pair, 2 * pair + 1);
        const float2 x = (float2)(from[places.x], from[places.y]);
#endif
        // Scores are kept in base 2, for which the hardware has an exponential.
        const float factor = row < GROUP_HEADS ? a->scale * M_LOG2E_F : 1;
        shared->fresh[row][places.x] = x.x * factor, shared->fresh[row][places.y] = x.y * factor;
    }
}

// Joins `count` results that each have a sum, and a peak and total.
#define JOIN_PARTS(count, sum_of, peak_of, total_of)                     \
    float peak = -FLT_MAX, total = 0, sum = 0;                           \
    _Pragma("unroll 16") for (int p = 0; p < count; ++p) peak = fmax(peak, peak_of); \
    _Pragma("unroll 16") for (int p = 0; p < count; ++p) {               \
        const float weight = power_of_two(peak_of - peak);               \
        total += weight * total_of, sum += weight * sum_of;              \
    }
#define FOR_EACH_RESULT \
    for (int i = ITEM, h = i / WIDTH, column = i % WIDTH; i < GROUP_HEADS * WIDTH; i += GROUP_SIZE, h = i / WIDTH)

INLINE void finish(const Args* a, local Shared* shared, int bundle, int split) {
    global float* y = (global float*)a->y + bundle * GROUP_HEADS * WIDTH;
#define PARTS_OF(h) ((global float*)a->parts + (bundle * GROUP_HEADS + (h)) * a->splits * PART)
    FOR_EACH_RESULT {
        JOIN_PARTS(WARPS, shared->sums[p][h][column], shared->peak_and_total[p][h].x, shared->peak_and_total[p][h].y)
        global float* part = PARTS_OF(h) + split * PART;
        if (a->splits == 1)
            y[i] = total == 0 ? 0 : sum / total;
        else
            part[column] = sum, part[WIDTH] = peak, part[WIDTH + 1] = total;
    }
    if (a->splits == 1 || !is_last_to_arrive((global int*)a->arrivals + bundle, a->splits, &shared->arrival)) return;
    FOR_EACH_RESULT {
        global const float* parts = PARTS_OF(h);
        JOIN_PARTS(a->splits, parts[p * PART + column], parts[p * PART + WIDTH], parts[p * PART + WIDTH + 1])
        y[i] = total == 0 ? 0 : sum / total;
    }
}

INLINE void attention_step(const Args* a, int group, int groups, local uchar* scratch) {
    local Shared* shared = (local Shared*)scratch;
    const int bundle = group % BUNDLES, split = group / BUNDLES, first_seen = FIRST_SEEN(a->keys - 1);
    const int count = CEIL_DIV(a->keys - first_seen, a->splits), begin = first_seen + split * count;
    Share share = {bundle * GROUP_HEADS, bundle * GROUP_HEADS / (HEADS / KEY_HEADS), begin,
                   min(begin + count, (int)a->keys), -1, split == 0};

    Rows rows;
    load_rows(&rows, a, &share);
    AWAIT_INPUTS();
    const bool faulted = HAS_FAULT();
    load_fresh(a, shared, share.first_head, share.key_head);
    const long index = checked_index(a, 0);
    if (index < share.end) share.fresh_key = index;
    barrier(CLK_LOCAL_MEM_FENCE);
    if (split == 0 && share.first_head % (HEADS / KEY_HEADS) == 0 && ITEM < PIECES && index >= 0 && !faulted) {
        row_in(a->key_cache, &share, index)[ITEM] = FRESH_KEY(ITEM);
        row_in(a->value_cache, &share, index)[ITEM] = FRESH_VALUE(ITEM);
    }

    attend_to(&rows, a, &share, shared);
    barrier(CLK_LOCAL_MEM_FENCE);
    finish(a, shared, bundle, split);
}
