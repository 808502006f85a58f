// The arithmetic of a product of quantized weights and activations that are rounded to int8. See product.cl.
#include "cpu/byte_dot.cl"

// Bytes that could overflow a Partial at once are multiplied a nibble at a time.
#define PLANES (PARTIAL_LIMIT(QUANT_BITS) ? 1 : 2)
#define PART_WORDS (8 / SCALE_PARTS)
#define RUN_LIMIT PARTIAL_LIMIT(QUANT_BITS / PLANES)
#define RUN (RUN_LIMIT < PART_WORDS ? RUN_LIMIT : PART_WORDS)
// A byte whose top bit is flipped is, as a signed one, 128 less.
#define FLIP (SIGNED_BYTES && QUANT_BITS == 8 ? 128 : 0)
#define BYTE_ZERO (QUANT_ZERO - FLIP)

typedef struct {
    int words[8];
    float scale;
    // The sum of each part's values. Where weights have no offset it comes times -BYTE_ZERO, which saves a step.
    float sums[SCALE_PARTS];
} Block;

typedef struct {
    Word quants[PLANES][8];
    Real scales[SCALE_PARTS];
#if HAS_OFFSET
    Real offsets[SCALE_PARTS];
#endif
} Weights;

// The greatest magnitude, or NaN if one is not finite. As integers, the bits of magnitudes have the same order.
INLINE float peak_of(float16 low, float16 high) {
    const int16 sixteen = max(as_int16(low) & INT_MAX, as_int16(high) & INT_MAX);
    const int8 eight = max(sixteen.lo, sixteen.hi);
    const int4 four = max(eight.lo, eight.hi);
    const int peak = max(max(four.x, four.z), max(four.y, four.w));
    // The floor keeps the scale's reciprocal finite.
    return peak < as_int(INFINITY) ? as_float(max(peak, as_int(128 * FLT_MIN))) : NAN;
}

INLINE void make_block(BLOCK_SPACE Block* block, const Real values[32 / LANES]) {
#if LANES == 16
    const float16 halves[2] = {values[0], values[1]};
#else
    const float16 halves[2] = {(float16)(values[0], values[1]), (float16)(values[2], values[3])};
#endif
    const float peak = peak_of(halves[0], halves[1]), unit = peak * (1.0f / 127), steps = 127 / peak;
    // Adding this rounds to a whole number, and leaves that in the low bits.
    const float shifter = 0x1.8p23f;
    float16 rounded[2];
    UNROLL for (int i = 0; i < 2; ++i) {
        const float16 shifted = halves[i] * steps + shifter;
        vstore4(as_int4(convert_uchar16(as_uint16(shifted) & 255u)), i, block->words);
        rounded[i] = shifted - shifter;
    }
    block->scale = unit;
    UNROLL for (int part = 0; part < SCALE_PARTS; ++part) {
        const float sum = sum16(SCALE_PARTS == 1 ? rounded[0] + rounded[1] : rounded[part]);
        block->sums[part] = sum * unit * (HAS_OFFSET ? 1 : -BYTE_ZERO);
    }
}

INLINE void unpack(WEIGHT_SPACE Weights* weights, const Group* group) {
    UNROLL for (int plane = 0; plane < PLANES; ++plane)
        UNROLL for (int i = 0; i < 8; ++i)
            weights->quants[plane][i] =
                PLANES == 1 ? quants(group, i) ^ FLIP * 0x01010101u : quants(group, i) >> 4 * plane & 0x0f0f0f0fu;
    UNROLL for (int part = 0; part < SCALE_PARTS; ++part) {
        weights->scales[part] = scale(group, part);
#if HAS_OFFSET
        weights->offsets[part] = offset(group, part) - (BYTE_ZERO ? (float)BYTE_ZERO * scale(group, part) : (Real)0);
#endif
    }
}

// Each word is named before it is used, since the compiler cannot merge loads across `add_products`.
INLINE void add_words(Partial partials[TILE_TOKENS][BANDS], WEIGHT_SPACE const Weights* w, BLOCK_SPACE const Block* x,
                      int plane, int i) {
    Word bytes[BANDS];
    UNROLL for (int band = 0; band < BANDS; ++band) bytes[band] = w[band].quants[plane][i];
    UNROLL for (int token = 0; token < TILE_TOKENS; ++token) {
        const int word = x[token].words[i];
        UNROLL for (int band = 0; band < BANDS; ++band)
            partials[token][band] = add_products(partials[token][band], bytes[band], word);
    }
}

INLINE void accumulate(Real sums[TILE_TOKENS][BANDS], WEIGHT_SPACE const Weights* w, BLOCK_SPACE const Block* x) {
    UNROLL for (int part = 0; part < SCALE_PARTS; ++part) {
        Integer dots[TILE_TOKENS][BANDS];
        FOR_EACH_SUM(token, band) dots[token][band] = 0;
        UNROLL for (int plane = 0; plane < PLANES; ++plane)
            UNROLL for (int first = part * PART_WORDS; first < (part + 1) * PART_WORDS; first += RUN) {
                Partial partials[TILE_TOKENS][BANDS];
                FOR_EACH_SUM(token, band) partials[token][band] = 0;
                UNROLL for (int i = first; i < first + RUN; ++i) add_words(partials, w, x, plane, i);
                FOR_EACH_SUM(token, band) dots[token][band] += widened(partials[token][band]) << 4 * plane;
            }
        FOR_EACH_SUM(token, band) {
            const Real dot = TO_REAL(dots[token][band]);
#if HAS_OFFSET
            sums[token][band] += dot * x[token].scale * w[band].scales[part];
            sums[token][band] += x[token].sums[part] * w[band].offsets[part];
#else
            sums[token][band] += (dot * x[token].scale + x[token].sums[part]) * w[band].scales[part];
#endif
        }
    }
}
