// Turns one token of a product's x into Blocks, through its norm if it has one. Values past the last column are zero.
// The including file gives the type Destination, and the places in it: `block_place` and `rest_place`.
#pragma own row_vector_f32 row_vector_f16 row_vector_bf16 row_mean prepare_token
#include "lib/product/routes.cl"
#include "lib/rows/affine.cl"

#if WHOLE_BLOCKS
#define ROW_VECTOR(type, base, column) UNALIGNED(type, base, column)
#define WITHIN_ROW(value, column) (value)
#else
#define DEFINE_ROW_VECTOR(type)                                                            \
    INLINE Real row_vector_##type(global const uchar* row, int column, int columns) {      \
        if (column + LANES <= columns) return UNALIGNED(type, row, column);                \
        float each[LANES] = {0};                                                           \
        for (int i = column; i < columns; ++i) each[i - column] = LOAD(type, 1, row, i);   \
        return JOIN(vload, LANES)(0, each);                                                \
    }
DEFINE_ROW_VECTOR(f32)
DEFINE_ROW_VECTOR(f16)
DEFINE_ROW_VECTOR(bf16)
#define ROW_VECTOR(type, base, column) JOIN(row_vector_, type)(base, column, a->columns)
#define WITHIN_ROW(value, column) (LANE_NUMBERS + (column) < (int)a->columns ? (value) : (Real)0)
#endif

#define STRETCH_BLOCKS 64
#define FOR_EACH_VECTOR(i, column, block) \
    UNROLL for (int i = 0, column = 32 * (block); i < 32 / LANES; ++i, column += LANES)

// The mean of x - center, or of its square.
INLINE float row_mean(const Args* a, global const uchar* x, float center, bool squared) {
    Real sums[32 / LANES];
    FOR_EACH_VECTOR(i, column, 0) sums[i] = 0;
    for (int block = 0; block < ROW_BLOCKS; ++block) FOR_EACH_VECTOR(i, column, block) {
        const Real value = WITHIN_ROW(ROW_VECTOR(X_TYPE, x, column) - center, column);
        sums[i] += squared ? value * value : value;
    }
    UNROLL for (int i = 1; i < 32 / LANES; ++i) sums[0] += sums[i];
    return SUM_OF_LANES(sums[0]) / a->columns;
}

INLINE void prepare_token(const Args* a, long token, Destination destination) {
    global const uchar* x = a->x + X_AT(token) * BYTES_OF(X_TYPE);
#if NORMED
    const float mean = CENTERED ? row_mean(a, x, 0, false) : 0, factor = rsqrt(row_mean(a, x, mean, true) + a->eps);
#endif
    // In one loop, each block's steps would be too long a chain for the CPU to overlap with the next.
    for (int first = 0; first < ROW_BLOCKS; first += STRETCH_BLOCKS) {
        const int count = min(STRETCH_BLOCKS, (int)ROW_BLOCKS - first);
        Values values[STRETCH_BLOCKS];
        float peaks[STRETCH_BLOCKS];
        for (int b = 0; b < count; ++b) {
            FOR_EACH_VECTOR(i, column, first + b) {
                Real value = ROW_VECTOR(X_TYPE, x, column);
#if NORMED
                value = WITHIN_ROW(AFFINE((value - mean) * factor, ROW_VECTOR, column), column);
#endif
                values[b].vectors[i] = value;
            }
            peaks[b] = peak_of(&values[b]);
        }
        float4 losses[STRETCH_BLOCKS];
        for (int b = 0; b < count; ++b) {
            PREFETCH_BYTES(x + (first + count + b) * 32L * BYTES_OF(X_TYPE), 32 * BYTES_OF(X_TYPE));
            losses[b] = make_block(block_place(a, destination, first + b), &values[b], peaks[b]);
        }
#if HAS_RESTS
        int owners[STRETCH_BLOCKS];
        const int rests = pick_rests(owners, losses, peaks, count);
        for (int i = 0; i < rests; ++i) {
            Values* rest = &values[owners[i]];
            make_block(rest_place(a, destination, first + owners[i]), rest, peak_of(rest));
        }
#endif
    }
}
