// Attention for many queries on tensor cores, with a running softmax. The rows of q that share a head of keys are
// numbered token by token, and a warp keeps 16 of them in registers, as f16 with a power-of-two scale each. Keys and
// values pass through local memory KEYS at a time, as f16, one tile ahead. With SPLIT, a group takes only a share of
// the keys and leaves a part for merge_splits.cl. A persistent kernel has more warps and fewer registers, so there
// ROW_WARPS warps have the same rows, and each sums a part of the values' columns. Its groups take only as many rows
// as they must, and their other warps just copy.
#pragma own copy_rows fill_tile load_query score_tile add_values attend
#include "nvidia/ptx.cl"
#include "lib/attention/cache.cl"
#include "lib/attention/scores.cl"
#include "lib/attention/mend.cl"

#define SHARING (HEADS / KEY_HEADS)
#if ROW_WARPS > 1
#define GROUP_ROWS a->group_rows
#else
#define GROUP_ROWS (16 * WARPS)
#endif
#define VALUE_PIECES (VALUE_WIDTH / 8 / ROW_WARPS)
#define FIRST_PIECE (WARP % ROW_WARPS * VALUE_PIECES)
#define VALUES_AT (KEYS * KEY_WIDTH * 2)
#define TILE_BYTES (KEYS * (KEY_WIDTH + VALUE_WIDTH) * 2)
// Swizzled, so that eight keys' 16-byte pieces lie in different banks.
#define PIECE_AT(width, key, piece) ((key) * (width) * 2 + ((piece) ^ (key) % 8) * 16)
// A lane works on two of its warp's rows, eight apart.
#define FOR_EACH_ROW UNROLL for (int r = 0; r < 2; ++r)

// Walks an item's share of the `count` parts of each key in a tile.
#define FOR_EACH_PART(i, count)                                                                             \
    UNROLL for (int i = ITEM, step = 0; step < CEIL_DIV(KEYS * (count), GROUP_SIZE); i += GROUP_SIZE, ++step) \
        if (KEYS * (count) % GROUP_SIZE == 0 || i < KEYS * (count))

INLINE void copy_rows(uint to, global const uchar* rows, long stride, int width, int first, int end) {
    global const half* from = (global const half*)rows;
    FOR_EACH_PART(i, width / 8) {
        const int key = i / (width / 8), piece = i % (width / 8);
        copy_async(to + PIECE_AT(width, key, piece), from + min(first + key, end - 1) * stride + piece * 8,
                   first + key < end);
    }
}

// An item decodes a block at a time. Keys past the end repeat the last, and get no weight.
#define DECODE_ROWS(name, to, rows, stride, width)                                                               \
    FOR_EACH_PART(i, (width) / 32) {                                                                             \
        const int key = i / ((width) / 32), block = i % ((width) / 32);                                          \
        float4 values[8];                                                                                        \
        decode_block_##name(rows + name##_BYTES(min(first + key, end - 1) * (long)stride + block * 32), values); \
        UNROLL for (int j = 0; j < 4; ++j)                                                                       \
            *(local uint4*)(to + PIECE_AT(width, key, 4 * block + j)) =                                          \
                pack_eight_f16(values[2 * j], values[2 * j + 1]);                                                \
    }

INLINE void fill_tile(const Args* a, local uchar* ring, int side, global const uchar* key_rows,
                      global const uchar* value_rows, int first, int end) {
    const int at = side * TILE_BYTES;
#if K_QUANTIZED
    DECODE_ROWS(K, ring + at, key_rows, a->k_token, KEY_WIDTH)
#else
    copy_rows(SHARED_ADDRESS(ring) + at, key_rows, a->k_token, KEY_WIDTH, first, end);
#endif
#if V_QUANTIZED
    DECODE_ROWS(V, ring + at + VALUES_AT, value_rows, a->v_token, VALUE_WIDTH)
#else
    copy_rows(SHARED_ADDRESS(ring) + at + VALUES_AT, value_rows, a->v_token, VALUE_WIDTH, first, end);
#endif
}

// Fills one row's half of the fragments, and returns the inverse of its scale.
INLINE float load_query(const Args* a, long start, int r, uint4* q) {
    float2 values[KEY_WIDTH / 8];
    float peak = 0;
    UNROLL for (int i = 0; i < KEY_WIDTH / 8; ++i) {
        values[i] = LOAD(Q_TYPE, 2, a->q, start + 8 * i + LANE % 4 * 2);
        peak = fmax(peak, greatest2(fabs(values[i])));
    }
    const float scale = f16_scale_for(max_over_lanes(peak, 1, 4));
    UNROLL for (int i = 0; i < KEY_WIDTH / 16; ++i) {
        const float2 low = values[2 * i] * scale, high = values[2 * i + 1] * scale;
        if (r == 0) q[i].x = pack_f16(low.x, low.y), q[i].z = pack_f16(high.x, high.y);
        if (r == 1) q[i].y = pack_f16(low.x, low.y), q[i].w = pack_f16(high.x, high.y);
    }
    return inverse_of_power(scale);
}

INLINE void score_tile(float (*scores)[4], const uint4* q, uint tile) {
    UNROLL for (int i = 0; i < KEY_WIDTH / 16; i += 2)
        UNROLL for (int eight = 0; eight < KEYS / 8; ++eight) {
            uint4 k;
            LOAD_MATRICES("", k, tile + PIECE_AT(KEY_WIDTH, 8 * eight + LANE % 8, 2 * i + LANE / 8));
            MMA("f16", scores[eight], q[i], k.x, k.y);
            MMA("f16", scores[eight], q[i + 1], k.z, k.w);
        }
}

INLINE void add_values(float (*sums)[4], float (*weights)[4], uint tile) {
    UNROLL for (int sixteen = 0; sixteen < KEYS / 16; ++sixteen) {
        const float *low = weights[2 * sixteen], *high = weights[2 * sixteen + 1];
        const uint4 p = (uint4)(pack_f16(low[0], low[1]), pack_f16(low[2], low[3]), pack_f16(high[0], high[1]),
                                pack_f16(high[2], high[3]));
        UNROLL for (int piece = 0; piece < VALUE_PIECES; piece += 2) {
            uint4 v;
            LOAD_MATRICES(".trans", v,
                          tile + PIECE_AT(VALUE_WIDTH, 16 * sixteen + LANE % 16, FIRST_PIECE + piece + LANE / 16));
            MMA("f16", sums[piece], p, v.x, v.y);
            MMA("f16", sums[piece + 1], p, v.z, v.w);
        }
    }
}

INLINE void attend(const Args* a, int group, int groups, local uchar* scratch) {
    // The last rows see the most keys, so they start first.
    const int rows = a->queries * SHARING, tiles = CEIL_DIV(rows, GROUP_ROWS), key_head = group % KEY_HEADS;
    const int split = group / KEY_HEADS % a->splits,
              first_row = (tiles - 1 - group / KEY_HEADS / a->splits % tiles) * GROUP_ROWS;
    const long batch = group / KEY_HEADS / a->splits / tiles;
#define WARP_ROW (first_row + WARP / ROW_WARPS * 16)
#define ROW(r) (WARP_ROW + LANE / 4 + 8 * (r))
#define HEAD_OF(row) (key_head * SHARING + (row) % SHARING)
#define POSITION_OF(row) (length - (int)a->queries + min(row, rows - 1) / SHARING)
#define KEYS_SEEN(row) END_SEEN(POSITION_OF(row), length)
    AWAIT_INPUTS();
    const int length = length_of(a, batch), last_row = first_row + GROUP_ROWS - 1;
    const int first_seen = FIRST_SEEN(POSITION_OF(first_row));
#if WINDOWED
    const int share = CEIL_DIV(max(KEYS_SEEN(last_row) - first_seen, 0), a->splits);
#else
    const int share = CEIL_DIV(length, a->splits);
#endif
    const int begin = first_seen + split * share, end = min(begin + share, KEYS_SEEN(last_row));
    global const uchar* keys = a->k + K_BYTES(batch * a->k_batch + key_head * (long)a->k_head);
    global const uchar* values = a->v + V_BYTES(batch * a->v_batch + key_head * (long)a->v_head);
    if (begin < end) fill_tile(a, scratch, 0, keys, values, begin, end);
    commit_copies();

    const bool has_rows = ROW_WARPS == 1 || WARP_ROW <= min(last_row, rows - 1);
    uint4 q[KEY_WIDTH / 16] = {0};
    // Scores are kept in base 2.
    float factor[2], slope[2], peak[2], total[2], sums[VALUE_PIECES][4] = {0};
    FOR_EACH_ROW {
        const int row = min(ROW(r), rows - 1);
        const long start = batch * a->q_batch + row / SHARING * (long)a->q_token + HEAD_OF(row) * (long)a->q_head;
        factor[r] = has_rows ? load_query(a, start, r, q) * a->scale * M_LOG2E_F : 0;
        slope[r] = SLOPE_OF(HEAD_OF(row)) * M_LOG2E_F;
        const float2 sink = softmax_start(a, HEAD_OF(row), split == 0, M_LOG2E_F);
        peak[r] = sink.x, total[r] = sink.y / 4;
    }

#pragma unroll 1
    for (int first = begin, side = 0; first < end; first += KEYS, side ^= 1) {
        AWAIT_COPIES(0);
        barrier(CLK_LOCAL_MEM_FENCE);
        const uint tile = SHARED_ADDRESS(scratch) + side * TILE_BYTES;
        if (first + KEYS < end) fill_tile(a, scratch, side ^ 1, keys, values, first + KEYS, end);
        commit_copies();
        if (!has_rows) continue;

        float scores[KEYS / 8][4] = {0};
        score_tile(scores, q, tile);
#define FOR_EACH_SCORE UNROLL for (int s = 0; s < KEYS / 4; ++s)
#define SCORE scores[s / 2][2 * r + s % 2]
// A score's key lies this far after the lane's first.
#define KEY_STEP (s / 2 * 8 + s % 2)
        const int lane_key = first + LANE % 4 * 2;
        FOR_EACH_ROW FOR_EACH_SCORE {
            const float capped = CAPPED(SCORE * factor[r], M_LOG2E_F);
            SCORE = SLOPED(capped, slope[r], (float)(POSITION_OF(ROW(r)) - lane_key) - KEY_STEP);
        }
        if (first + KEYS > min(end, KEYS_SEEN(first_row))) {
            FOR_EACH_ROW {
                const int seen = min(end, KEYS_SEEN(ROW(r))) - lane_key;
                FOR_EACH_SCORE SCORE = KEY_STEP < seen ? SCORE : -INFINITY;
            }
        }
#if WINDOWED
        if (first < FIRST_SEEN(POSITION_OF(last_row))) {
            FOR_EACH_ROW {
                const int passed = FIRST_SEEN(POSITION_OF(ROW(r))) - lane_key;
                FOR_EACH_SCORE SCORE = KEY_STEP >= passed ? SCORE : -INFINITY;
            }
        }
#endif
        FOR_EACH_ROW {
            float raised = peak[r];
            FOR_EACH_SCORE raised = fmax(raised, SCORE);
            raised = max_over_lanes(raised, 1, 4);
            const float shrink = power_of_two(peak[r] - raised);
            peak[r] = raised, total[r] *= shrink;
            UNROLL for (int piece = 0; piece < VALUE_PIECES; ++piece)
                sums[piece][2 * r] *= shrink, sums[piece][2 * r + 1] *= shrink;
            FOR_EACH_SCORE total[r] += SCORE = power_of_two(SCORE - raised);
        }
        add_values(sums, scores, tile + VALUES_AT);
    }

#define RESULT_OF(row) ((batch * a->queries + (row) / SHARING) * HEADS + HEAD_OF(row))
#define Y_OF(row)           \
    ((global float2*)a->y + \
     (SPLIT ? (RESULT_OF(row) * a->splits + split) * (VALUE_WIDTH + 2) : RESULT_OF(row) * VALUE_WIDTH) / 2)
    float probe = 0;
    UNROLL for (int piece = 0; piece < VALUE_PIECES; ++piece) probe += sums[piece][0] + sums[piece][1];
    FOR_EACH_ROW {
        total[r] = sum_over_lanes(total[r], 1, 4);
        const float inverse = SPLIT ? 1 : total[r] == 0 ? 0 : 1 / total[r];
        if (!has_rows || ROW(r) >= rows) continue;
        global float2* y = Y_OF(ROW(r));
        UNROLL for (int piece = 0; piece < VALUE_PIECES; ++piece)
            y[4 * (FIRST_PIECE + piece) + LANE % 4] = (float2)(sums[piece][2 * r], sums[piece][2 * r + 1]) * inverse;
        if (SPLIT && LANE % 4 == 0 && FIRST_PIECE == 0) y[VALUE_WIDTH / 2] = (float2)(peak[r] * M_LN2_F, total[r]);
    }

    if (isfinite(probe)) return;
    NOT_UNROLLED for (int r = 0; r < 2 && ROW(r) < rows; ++r) {
        const Walk walk = {batch, ROW(r) / SHARING, HEAD_OF(ROW(r)), length, begin, end, split == 0};
        const Columns own = {8 * FIRST_PIECE + LANE % 4 * 2, 2, 8, 8 * (FIRST_PIECE + VALUE_PIECES)};
        mend(a, &walk, own, (global float*)Y_OF(ROW(r)), !SPLIT ? 1 : r == 0 ? total[0] : total[1]);
    }
}
