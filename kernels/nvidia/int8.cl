// Products of quantized weights with x as int8 blocks of 32, through dp4a.

// Such a format gives its scales and minimums as bytes, as q2_k.cl does.
#define HALF_OFFSETS (HAS_OFFSET && SCALE_PARTS == 2)

// 128 columns of one token. The four blocks lie side by side, so that a warp's reads never meet in a bank.
typedef struct {
    int4 integers[2][4];
    // The scale; each half's sum of integers, times -QUANT_ZERO; and the sum of the values. With HALF_OFFSETS,
    // the second is both halves' sums of integers, 16 bits each.
    int4 blocks[4];
} RoundedTile;

// A warp rounds one tile, of which each lane has four columns. `space` is where the tile lies: local or global.
#define KEEP_ROUNDED(space, tile, x)                                                 \
    {                                                                                \
        int4 block;                                                                  \
        const int word = round_block(x, &block);                                     \
        ((space int*)&(tile)->integers[LANE % 8 / 4][LANE / 8])[LANE % 4] = word;    \
        if (LANE % 8 == 0) (tile)->blocks[LANE / 8] = block;                         \
    }

// Returns this lane's four integers. The first of a block's eight lanes gets its `block`.
INLINE int round_block(float4 x, int4* block) {
    const float peak = max_over_lanes(greatest4(fabs(x)), 1, 8);
    const int word = as_int(convert_char4(convert_int4_rte(x * (peak > 1e-36f ? 127 / peak : 0))));
    // x - x is NaN for a value that is not finite, which then spoils the block's scale.
    const float half_sum = sum_over_lanes(dp4a(0x01010101, word, 0) + sum4(x - x), 1, 4);
    const float other = lane_xor(half_sum, 4), sum = half_sum + other, unit = peak * (1.0f / 127) + (sum - sum);
    const int2 bias = -QUANT_ZERO * convert_int2(SCALE_PARTS == 2 ? (float2)(half_sum, other) : (float2)sum);
    *block = (int4)(as_int(unit), bias, as_int(sum * unit));
    if (HALF_OFFSETS) block->y = two_shorts((int)half_sum, (int)other);
    return word;
}

#define MULTIPLY_ROUNDED(sums, cells, tile) \
    multiply_block(sums, cells, (tile)->integers[0][LANE % 4], (tile)->integers[1][LANE % 4], (tile)->blocks[LANE % 4])

INLINE int add_half(int total, const Group* w, int part, int4 x) {
    total = dp4a(quants(w, 4 * part + 1), x.y, dp4a(quants(w, 4 * part), x.x, total));
    return dp4a(quants(w, 4 * part + 3), x.w, dp4a(quants(w, 4 * part + 2), x.z, total));
}

INLINE void multiply_block(float* sums, const Cells* cells, int4 low, int4 high, int4 block) {
    const float unit = as_float(block.x);
    UNROLL for (int band = 0; band < 2; ++band) {
        const Group* w = &cells->band[band];
#if HALF_OFFSETS
        const int scaled = dp2a(two_shorts(add_half(0, w, 0, low), add_half(0, w, 1, high)), HALF_SCALES(w));
        sums[band] += unit * (SCALE_UNIT(w) * scaled - MINIMUM_UNIT(w) * dp2a(block.y, HALF_MINIMUMS(w)));
#elif SCALE_PARTS == 2
        sums[band] += unit * (scale(w, 0) * add_half(block.y, w, 0, low) + scale(w, 1) * add_half(block.z, w, 1, high));
#else
        sums[band] += scale(w, 0) * unit * add_half(add_half(block.y, w, 0, low), w, 1, high);
        if (HAS_OFFSET) sums[band] += offset(w, 0) * as_float(block.w);
#endif
    }
}
