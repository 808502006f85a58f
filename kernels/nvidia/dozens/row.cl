// A group that keeps one token's row of COLUMNS values in its registers, in STEPS vectors for each item. Without a
// norm, several groups may share the row.
#pragma own Affine prefetch_affine load_affine norm_row
#define GROUP_COLUMNS (4 * GROUP_SIZE * STEPS)
#define ROW_GROUPS CEIL_DIV(COLUMNS, GROUP_COLUMNS)
#define FOR_EACH_STEP                                                                                        \
    UNROLL for (int step = 0, column = (uint)group % ROW_GROUPS * GROUP_COLUMNS + 4 * ITEM; step < STEPS; \
                ++step, column += 4 * GROUP_SIZE)
#define TOKEN ((uint)group / ROW_GROUPS)

#if NORMED
typedef struct {
    float4 gain[STEPS], bias[STEPS];
} Affine;

// For a link that may not read them before it waits.
INLINE void prefetch_affine(const Args* a) {
#ifdef GAIN_TYPE
    if (32 * ITEM < COLUMNS) prefetch_to_l2(a->gain + 32 * ITEM * BYTES_OF(GAIN_TYPE));
#endif
#ifdef BIAS_TYPE
    if (32 * ITEM < COLUMNS) prefetch_to_l2(a->bias + 32 * ITEM * BYTES_OF(BIAS_TYPE));
#endif
}

INLINE void load_affine(const Args* a, int group, Affine* affine) {
    FOR_EACH_STEP {
        affine->gain[step] = 1, affine->bias[step] = -0.0f;
#ifdef GAIN_TYPE
        affine->gain[step] = FOUR_OF_VECTOR(GAIN_TYPE, a->gain, column);
#endif
#ifdef BIAS_TYPE
        affine->bias[step] = FOUR_OF_VECTOR(BIAS_TYPE, a->bias, column);
#endif
    }
}

// The values past the last column are zeros, before and after.
INLINE void norm_row(const Args* a, int group, const Affine* affine, float4* x, local float* slots) {
#define WITHIN_ROW(value) select((float4)0.0f, value, (int4)(0, 1, 2, 3) + column < (int4)(COLUMNS))
    if (CENTERED) {
        float sum = 0;
        FOR_EACH_STEP sum += sum4(x[step]);
        const float mean = sum_over_group(sum, slots + WARPS, WARPS) * (1.0f / COLUMNS);
        FOR_EACH_STEP x[step] = WITHIN_ROW(x[step] - mean);
    }
    float squares = 0;
    FOR_EACH_STEP squares += sum4(x[step] * x[step]);
    const float factor = rsqrt(sum_over_group(squares, slots, WARPS) * (1.0f / COLUMNS) + a->eps);
    FOR_EACH_STEP x[step] = WITHIN_ROW(x[step] * factor * affine->gain[step] + affine->bias[step]);
}
#endif
