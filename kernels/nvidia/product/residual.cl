// For a mat-vec whose x is a branch's RMS norm plus a residual. Every group works that sum out for itself, which costs
// less than a link would, and the first stores it if others need it.
#pragma own Residual begin_residual add_residual

typedef struct {
    float squares[WARPS];
    int stores;
} Residual;

INLINE void begin_residual(const Args* a, local Residual* residual, int group) {
    residual->stores = group == 0;
#ifdef BRANCH_GAIN_TYPE
    if (ITEM < CEIL_DIV(COLUMNS, 32)) prefetch_to_l2(a->branch_gain + ITEM * 32 * BYTES_OF(BRANCH_GAIN_TYPE));
#endif
}

// x is an item's part of the branch, and becomes that of the sum.
INLINE void add_residual(const Args* a, local Residual* residual, float4 x[X_STEPS]) {
    float4 addends[X_STEPS];
    float squares = 0;
    FOR_EACH_STEP {
        addends[step] = FOUR_OF_VECTOR(f32, a->residual, column), squares += sum4(x[step] * x[step]);
#ifdef BRANCH_GAIN_TYPE
        x[step] *= FOUR_OF_VECTOR(BRANCH_GAIN_TYPE, a->branch_gain, column);
#endif
    }
    const float factor = rsqrt(sum_over_group(squares, residual->squares, WARPS) / COLUMNS + a->branch_eps);
    FOR_EACH_STEP x[step] = column < COLUMNS ? (x[step] * factor + addends[step]) * a->sum_factor : 0;
#if KEEPS_SUM
    if (residual->stores) FOR_EACH_STEP if (column < COLUMNS) STORE(f32, 4, a->sum, column, x[step]);
#endif
}
