// One token's attention, with its rope and its write to the cache. A group takes GROUP_HEADS heads of q that share a
// head of keys, and one share of the keys. WIDTH / 8 lanes take one key at a time, eight columns each, and keep a
// running softmax. The warps' results meet in local memory, and the last group of a head to finish joins the shares.
// The new key and value come from local memory, so no group depends on the one that writes them to the cache.
// One round of keys under way is enough: prefetching more to L2 slows it, and a ring in local memory gains nothing.
#include "nvidia/ptx.cl"
#include "lanes.cl"
#include "attention/scores.cl"
#include "indexing/index.cl"
#if TURNED
#include "attention/rotation.cl"
#endif

#define KEY_LANES (WIDTH / 8)
#define KEY_SLOTS (GROUP_SIZE / KEY_LANES)
#define BUNDLES (HEADS / GROUP_HEADS)
#define PART (WIDTH + 2)
// Eight values of a cache, as they are stored.
#define PIECE_VECTORS (BYTES_OF(KEY_CACHE_TYPE) / 2)

typedef struct {
    uint4 vectors[PIECE_VECTORS];
} Piece;

typedef struct {
    Piece key[KEYS_AT_ONCE], value[KEYS_AT_ONCE];
} Rows;

typedef struct {
    // The group's heads of q, then the new key, then the new value.
    float fresh[GROUP_HEADS + 2][WIDTH];
    float sums[WARPS][GROUP_HEADS][WIDTH];
    float2 peak_and_total[WARPS][GROUP_HEADS];
    int arrival;
} Shared;

INLINE void unpack(float* values, const Piece* piece) {
    UNROLL for (int v = 0; v < PIECE_VECTORS; ++v) {
        const uint4 vector = piece->vectors[v];
        const uint words[4] = {vector.x, vector.y, vector.z, vector.w};
        UNROLL for (int i = 0; i < 4; ++i) {
            if (PIECE_VECTORS == 2)
                values[4 * v + i] = as_float(words[i]);
            else
                values[2 * i] = unpack_f16(words[i]).x, values[2 * i + 1] = unpack_f16(words[i]).y;
        }
    }
}

INLINE Piece piece_of(local const float* values) {
    Piece piece;
    const float4 low = ((local const float4*)values)[0], high = ((local const float4*)values)[1];
    piece.vectors[0] = as_uint4(low), piece.vectors[PIECE_VECTORS - 1] = as_uint4(high);
    if (PIECE_VECTORS == 1)
        piece.vectors[0] =
            (uint4)(pack_f16(low.x, low.y), pack_f16(low.z, low.w), pack_f16(high.x, high.y), pack_f16(high.z, high.w));
    return piece;
}

INLINE global Piece* place_in(global uchar* cache, long key, int key_head) {
    return (global Piece*)cache + (key * KEY_HEADS + key_head) * KEY_LANES + ITEM % KEY_LANES;
}

INLINE void load_rows(Rows* rows, const Args* a, int key_head, int first, int end) {
    UNROLL for (int i = 0; i < KEYS_AT_ONCE; ++i) {
        const int key = first + i * KEY_SLOTS + ITEM / KEY_LANES;
        UNROLL for (int v = 0; v < PIECE_VECTORS; ++v) {
            rows->key[i].vectors[v] = key < end ? place_in(a->key_cache, key, key_head)->vectors[v] : 0;
            rows->value[i].vectors[v] = key < end ? place_in(a->value_cache, key, key_head)->vectors[v] : 0;
        }
    }
}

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
#define FOR_EACH_HEAD UNROLL for (int h = 0; h < GROUP_HEADS; ++h)
#define FOR_EACH_KEY UNROLL for (int i = 0; i < KEYS_AT_ONCE; ++i)
#define FOR_EACH_COLUMN UNROLL for (int c = 0; c < 8; ++c)
    local Shared* shared = (local Shared*)scratch;
    const int bundle = group % BUNDLES, split = group / BUNDLES, first_head = bundle * GROUP_HEADS;
    const int key_head = first_head / (HEADS / KEY_HEADS), first_column = ITEM % KEY_LANES * 8;
    const int position = a->keys - 1, first_seen = FIRST_SEEN(position);
    const int share = CEIL_DIV(a->keys - first_seen, a->splits), begin = first_seen + split * share;
    const int end = min(begin + share, (int)a->keys);

    Rows ahead;
    load_rows(&ahead, a, key_head, begin, end);
    AWAIT_INPUTS();
    const bool faulted = HAS_FAULT();
    load_fresh(a, shared, first_head, key_head);
    const long index = checked_index(a, 0);
    barrier(CLK_LOCAL_MEM_FENCE);
#define FRESH_KEY piece_of(shared->fresh[GROUP_HEADS] + first_column)
#define FRESH_VALUE piece_of(shared->fresh[GROUP_HEADS + 1] + first_column)
    if (split == 0 && first_head % (HEADS / KEY_HEADS) == 0 && ITEM < KEY_LANES && index >= 0 && !faulted)
        *place_in(a->key_cache, index, key_head) = FRESH_KEY, *place_in(a->value_cache, index, key_head) = FRESH_VALUE;

    float q[GROUP_HEADS][8], sums[GROUP_HEADS][8], peak[GROUP_HEADS], total[GROUP_HEADS], slope[GROUP_HEADS];
    FOR_EACH_HEAD {
        const float2 start = softmax_start(a, first_head + h, split == 0 && ITEM < KEY_LANES, M_LOG2E_F);
        peak[h] = start.x, total[h] = start.y, slope[h] = SLOPE_OF(first_head + h) * M_LOG2E_F;
        FOR_EACH_COLUMN q[h][c] = shared->fresh[h][first_column + c], sums[h][c] = 0;
    }
#pragma unroll 1
    for (int first = begin; first < end; first += KEYS_AT_ONCE * KEY_SLOTS) {
        Rows rows = ahead;
        load_rows(&ahead, a, key_head, first + KEYS_AT_ONCE * KEY_SLOTS, end);
        float scores[GROUP_HEADS][KEYS_AT_ONCE], values[8];
        FOR_EACH_KEY {
            const int key = first + i * KEY_SLOTS + ITEM / KEY_LANES;
            if (key == index && key < end) rows.key[i] = FRESH_KEY, rows.value[i] = FRESH_VALUE;
            unpack(values, &rows.key[i]);
            FOR_EACH_HEAD {
                float dot = 0;
                FOR_EACH_COLUMN dot += q[h][c] * values[c];
                dot = SLOPED(CAPPED(sum_over_lanes(dot, 1, KEY_LANES), M_LOG2E_F), slope[h], (float)(position - key));
                scores[h][i] = key < end ? dot : -INFINITY;
            }
        }
        FOR_EACH_HEAD {
            float raised = peak[h];
            FOR_EACH_KEY raised = fmax(raised, scores[h][i]);
            const float shrink = power_of_two(peak[h] - raised);
            peak[h] = raised, total[h] *= shrink;
            FOR_EACH_COLUMN sums[h][c] *= shrink;
            FOR_EACH_KEY total[h] += scores[h][i] = power_of_two(scores[h][i] - raised);
        }
        FOR_EACH_KEY {
            unpack(values, &rows.value[i]);
            FOR_EACH_HEAD FOR_EACH_COLUMN sums[h][c] += scores[h][i] * values[c];
        }
    }

    FOR_EACH_HEAD {
        const float warp_peak = max_over_lanes(peak[h], KEY_LANES, 32), shrink = power_of_two(peak[h] - warp_peak);
        shared->peak_and_total[WARP][h] = (float2)(warp_peak, sum_over_lanes(total[h] * shrink, KEY_LANES, 32));
        FOR_EACH_COLUMN sums[h][c] = sum_over_lanes(sums[h][c] * shrink, KEY_LANES, 32);
        local float4* to = (local float4*)&shared->sums[WARP][h][first_column];
        if (LANE < KEY_LANES)
            to[0] = (float4)(sums[h][0], sums[h][1], sums[h][2], sums[h][3]),
            to[1] = (float4)(sums[h][4], sums[h][5], sums[h][6], sums[h][7]);
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    finish(a, shared, bundle, split);
}
