// Adds up the parts that multiply.cl has left, in a fixed order, and ends the product: with its epilogue, and if NORMED
// with a norm of its results. COLUMNS counts the places of results.cl.
#pragma own sum_of_parts finish
#include "nvidia/ptx.cl"
#include "nvidia/dozens/results.cl"
#define FOUR_OF_VECTOR(type, base, column) LOAD(type, 4, base, min(column, COLUMNS - 4))
#include "nvidia/dozens/row.cl"

#define ROW_SUMS (CEIL_DIV(COLUMNS, PAIR_ROWS) * 16)

INLINE float4 sum_of_parts(const Args* a, uint token, uint at) {
    global const float4* parts = (global const float4*)a->parts + (token * a->splits * ROW_SUMS + at) / 4;
    float4 sum = parts[0];
    UNROLL for (int split = 1; split < MOST_SPLITS; ++split)
        sum += split < a->splits ? parts[split * ROW_SUMS / 4] : (float4)0.0f;
    return sum;
}

INLINE void finish(const Args* a, int group, int groups, local uchar* scratch) {
#if NORMED
    // The gain and the bias are weights.
    Affine affine;
    load_affine(a, group, &affine);
#endif
    AWAIT_INPUTS();
    float4 y[STEPS];
    FOR_EACH_STEP {
        const int place = min(column, COLUMNS - 4);
        const Four four = four_at(a, place);
        const float4 first = sum_of_parts(a, TOKEN, SUMS_AT(place));
        y[step] = four_results(&four, TOKEN, first, PAIRED ? sum_of_parts(a, TOKEN, SUMS_AT(place) + 8) : first);
        if (column >= COLUMNS) y[step] = 0;
    }
#if NORMED
#if KEEPS_PRODUCT
    FOR_EACH_STEP if (column < COLUMNS) STORE(f32, 4, a->product, TOKEN * COLUMNS + column, y[step]);
#endif
    norm_row(a, group, &affine, y, (local float*)scratch);
#endif
    FOR_EACH_STEP {
        const Four four = four_at(a, column);
        store_four(a, &four, TOKEN, y[step], true);
    }
}
