// For a mat-vec whose x is a branch's RMS norm plus a residual. Every group works that sum out for itself, which costs
// less than a link would, and the first stores it if others need it.
#pragma own Residual Addends prefetch_branch_gain load_addends add_residual

typedef struct {
    float squares[WARPS];
} Residual;

// An item's part of the residual, and of the branch's gain.
typedef struct {
    float4 values[X_STEPS], gains[X_STEPS];
} Addends;

INLINE void prefetch_branch_gain(const Args* a) {
#ifdef BRANCH_GAIN_TYPE
    if (ITEM < CEIL_DIV(COLUMNS, 32)) prefetch_to_l2(a->branch_gain + ITEM * 32 * BYTES_OF(BRANCH_GAIN_TYPE));
#endif
}

INLINE void load_addends(const Args* a, Addends* addends) {
    FOR_EACH_STEP {
        addends->values[step] = FOUR_OF_VECTOR(f32, a->residual, column);
#ifdef BRANCH_GAIN_TYPE
        addends->gains[step] = FOUR_OF_VECTOR(BRANCH_GAIN_TYPE, a->branch_gain, column);
#else
        addends->gains[step] = 1;
#endif
    }
}

// x is an item's part of the branch, and becomes that of the sum.
INLINE void add_residual(const Args* a, local Residual* residual, const Addends* addends, float4* x,
                         int group) {
    float squares = 0;
    FOR_EACH_STEP squares += sum4(x[step] * x[step]), x[step] *= addends->gains[step];
    const float factor = rsqrt(sum_over_group(squares, residual->squares, WARPS) / COLUMNS + a->branch_eps);
    FOR_EACH_STEP x[step] = column < COLUMNS ? (x[step] * factor + addends->values[step]) * a->sum_factor : 0;
#if KEEPS_SUM
    if (group == 0) FOR_EACH_STEP if (column < COLUMNS) STORE(f32, 4, a->sum, column, x[step]);
#endif
}
