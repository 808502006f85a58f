// sums.cl for CPUs. A group is one item, with a strip of 32 columns. It decodes DEPTH terms, and then passes over its
// rows with the sums of ROWS_AT_ONCE of them in registers.
#include "generic/product/sums.cl"

INLINE void add_terms(const Args* a, const Share* share, int first_row, int first_term, local const float16* w,
                      local float16* totals) {
    global const float* g[ROWS_AT_ONCE];
    float16 low[ROWS_AT_ONCE], high[ROWS_AT_ONCE];
    UNROLL for (int i = 0; i < ROWS_AT_ONCE; ++i) {
        g[i] = (global const float*)a->g + G_ROW(share, min(first_row + i, share->rows - 1));
        low[i] = totals[2 * i], high[i] = totals[2 * i + 1];
    }
    for (long term = first_term; term < min(first_term + DEPTH, share->terms); ++term, w += 2)
        UNROLL for (int i = 0; i < ROWS_AT_ONCE; ++i) {
            const float by = g[i][G_TERM(share, term)];
            low[i] += w[0] * by, high[i] += w[1] * by;
        }
    UNROLL for (int i = 0; i < ROWS_AT_ONCE; ++i) totals[2 * i] = low[i], totals[2 * i + 1] = high[i];
}

INLINE void sums_in_strips(const Args* a, int group, int groups, local uchar* scratch) {
    local float4 *w = (local float4*)scratch, *totals = w + 8 * DEPTH;
    const Share share = share_of(a, group);
    FOR_EACH_TILE(&share, first_row) {
        const int rows = min(TILE_HEIGHT, share.rows - first_row);
        for (int i = 0; i < 8 * TILE_HEIGHT; ++i) totals[i] = 0;
        for (int first_term = 0; first_term < share.terms; first_term += DEPTH) {
            for (int i = 0; i < min(DEPTH, share.terms - first_term); ++i)
                decode_term(a, &share, first_term + i, share.first_column, w + 8 * i);
            for (int row = 0; row < rows; row += ROWS_AT_ONCE)
                add_terms(a, &share, first_row + row, first_term, (local float16*)w, (local float16*)totals + 2 * row);
        }
        for (int i = 0; i < 8 * rows; ++i)
            store_four(a, &share, first_row + i / 8, share.first_column + i % 8 * 4, totals[i]);
    }
}
