// A product with few rows of f32, such as a router's. A pair of bands would keep a compute unit waiting for
// microseconds while most have nothing to do. So a group takes only PART_ROWS rows of each band, for one token, and has
// them in its registers before x is there. A warp reads one row of a tile at a time.
#pragma own Shared sum_of_warps has_blank watch_x thin
#include "nvidia/product/weights.cl"
#include "lib/product/activations.cl"
#include "nvidia/product/early_operands.cl"
#include "nvidia/watch.cl"

#define STEPS CEIL_DIV(TILES, WARPS)
#define PARTS (BAND_ROWS / PART_ROWS)
#define RESULTS (PAIRED ? PART_ROWS : 2 * PART_ROWS)
#define FOR_EACH_STEP UNROLL for (int step = 0; step < STEPS; ++step)
#define FOR_EACH_ROW(i) UNROLL for (int i = 0; i < 2 * PART_ROWS; ++i)

typedef struct {
    float sums[2 * PART_ROWS][WARPS], squares[WARPS];
} Shared;

INLINE float sum_of_warps(local const float* parts) { return sum16(*(local const float16*)parts); }

#define COLUMN_AT(step) (4 * ((step) * GROUP_SIZE + ITEM))

INLINE bool has_blank(const float4 x[STEPS]) {
    bool found = false;
    FOR_EACH_STEP found |= is_blank4(x[step]);
    return found;
}

INLINE void watch_x(const Args* a, long start, float4 x[STEPS]) {
#if WATCHES_X
    global const float* row = (global const float*)a->x + start;
    FOR_EACH_STEP x[step] = COLUMN_AT(step) < COLUMNS ? load_watched4(row + COLUMN_AT(step)) : (float4)0;
    WHILE_MISSING(has_blank(x)) FOR_EACH_STEP if (is_blank4(x[step])) x[step] = load_watched4(row + COLUMN_AT(step));
#else
    FOR_EACH_STEP x[step] = load_x(a, start, COLUMN_AT(step));
#endif
}

INLINE void thin(const Args* a, int group, int groups, local uchar* scratch) {
    local Shared* shared = (local Shared*)scratch;
    const uint token = (uint)group / PARTS / (uint)a->pairs, first_row = (uint)group % PARTS * PART_ROWS;
    const Pair pair = locate_pair(a, (uint)group / PARTS % (uint)a->pairs);

    float4 w[2 * PART_ROWS][STEPS];
    FOR_EACH_ROW(i) {
        const uint row = readable_row(&pair, i / PART_ROWS, first_row + i % PART_ROWS);
        const uint cell = row % TILE_ROWS * TILE_GROUPS + LANE / 8;
        global const uchar* at = pair.matrix[i / PART_ROWS] + row / TILE_ROWS * SLAB_BYTES(COLUMNS) +
                                 (LANE % 8 * CELLS + cell) * sizeof(float4);
        FOR_EACH_STEP {
            const uint tile = step * WARPS + WARP;
            w[i][step] = tile < TILES ? as_float4(stream_uint4(at + tile * TILE_BYTES)) : (float4)0;
        }
    }
#ifdef GAIN_TYPE
    if (ITEM < CEIL_DIV(COLUMNS, 32)) prefetch_to_l2(a->gain + ITEM * 32 * BYTES_OF(GAIN_TYPE));
#endif
    const int result = ITEM % RESULTS;
    const int row = (result < PART_ROWS ? pair.first_row[0] : pair.first_row[1]) + first_row + result % PART_ROWS;
    const long start = X_AT(token);
    AWAIT_UNWATCHED();

    const Operands operands = fetch_operands(&pair, token, min(row, pair.rows - 1), 0);
    float4 x[STEPS];
#if NORMED
    float4 gains[STEPS];
    FOR_EACH_STEP gains[step] = normalized(a, 1, COLUMN_AT(step), 1);
#endif
    watch_x(a, start, x);
#if NORMED
    float squares = 0;
    FOR_EACH_STEP squares += sum4(x[step] * x[step]), x[step] *= gains[step];
    shared->squares[WARP] = sum_over_lanes(squares, 1, 32);
#endif
    FOR_EACH_ROW(i) {
        float4 sums = 0;
        FOR_EACH_STEP sums = fma(w[i][step], x[step], sums);
        shared->sums[i][WARP] = sum_over_lanes(sum4(sums), 1, 32);
    }
    barrier(CLK_LOCAL_MEM_FENCE);

    if (ITEM >= RESULTS || row >= pair.rows) return;
    float2 sums = (float2)(sum_of_warps(shared->sums[result]), sum_of_warps(shared->sums[result + PAIRED * PART_ROWS]));
#if NORMED
    sums *= rsqrt(sum_of_warps(shared->squares) / COLUMNS + a->eps);
#endif
    STORE(Y_TYPE, 1, pair.y, (long)token * pair.rows + row, epilogue_with(operands, sums.x, sums.y));
}
