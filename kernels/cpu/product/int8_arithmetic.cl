// The arithmetic of a product of quantized weights and activations that are rounded to int8. See product.cl.
#pragma own Block Weights peak_of four_sums make_block is_grave excesses_of pick_rests unpack add_words accumulate
#include "cpu/product/byte_dot.cl"
#include "lib/product/rounding.cl"

#define HAS_RESTS 1

// Bytes that could overflow a Partial at once are multiplied a nibble at a time.
#define PLANES (PARTIAL_LIMIT(QUANT_BITS) ? 1 : 2)
#ifndef QUANT_NIBBLES
#define QUANT_NIBBLES(group, i, plane) (quants(group, i) >> 4 * (plane) & 0x0f0f0f0fu)
#endif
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
INLINE float peak_of(const Values* values) {
    const int16 sixteen = max(as_int16(values->halves[0]) & INT_MAX, as_int16(values->halves[1]) & INT_MAX);
    const int8 eight = max(sixteen.lo, sixteen.hi);
    const int4 four = max(eight.lo, eight.hi);
    const int peak = max(max(four.x, four.z), max(four.y, four.w));
    // The floor keeps the scale's reciprocal finite.
    return peak < as_int(INFINITY) ? as_float(max(peak, as_int(128 * FLT_MIN))) : NAN;
}

// The sum of each of four vectors, in fewer steps than one by one.
INLINE float4 four_sums(float16 a, float16 b, float16 c, float16 d) {
    const float16 ab = (float16)(a.lo, b.lo) + (float16)(a.hi, b.hi);
    const float16 cd = (float16)(c.lo, d.lo) + (float16)(c.hi, d.hi);
    const float16 fours = (float16)(ab.s012389ab, cd.s012389ab) + (float16)(ab.s4567cdef, cd.s4567cdef);
    const float16 twos = fours + fours.s23016745ab89efcd;
    return (twos + twos.s1032547698badcfe).s048c;
}

// Returns the block's SQUARED_ERROR, SQUARED_SIZE, and excesses of small and of gravely small values.
INLINE float4 make_block(BLOCK_SPACE Block* block, Values* values, float peak) {
    const float unit = peak * (1.0f / 127), inverse = 127 / peak;
    // Adding this rounds to a whole number, and leaves that in the low bits.
    const float shifter = 0x1.8p23f;
    float16 steps[2], whole[2];
    UNROLL for (int i = 0; i < 2; ++i) {
        steps[i] = values->halves[i] * inverse;
        const float16 shifted = steps[i] + shifter;
        vstore4(as_int4(convert_uchar16(as_uint16(shifted) & 255u)), i, block->words);
        whole[i] = shifted - shifter;
        values->halves[i] -= whole[i] * unit;
    }
    block->scale = unit;
    UNROLL for (int part = 0; part < SCALE_PARTS; ++part) {
        const float sum = sum16(SCALE_PARTS == 1 ? whole[0] + whole[1] : whole[part]);
        block->sums[part] = sum * unit * (HAS_OFFSET ? 1 : -BYTE_ZERO);
    }
    return four_sums(SQUARED_ERROR(steps[0], whole[0]) + SQUARED_ERROR(steps[1], whole[1]),
                     SQUARED_SIZE(steps[0]) + SQUARED_SIZE(steps[1]),
                     EXCESS_OF_SMALL(steps[0]) + EXCESS_OF_SMALL(steps[1]),
                     EXCESS_UNDER(GRAVELY_SMALL, steps[0]) + EXCESS_UNDER(GRAVELY_SMALL, steps[1]));
}

INLINE bool is_grave(float4 loss) { return (loss.x > GRAVE_ERROR * GRAVE_ERROR * loss.y) | (loss.w > 0); }
INLINE float2 excesses_of(float4 loss) { return (float2)(loss.x - GREATEST_ERROR * GREATEST_ERROR * loss.y, loss.z); }

// Lists the blocks of a stretch that need a rest, and returns how many. No branch could foresee which those are.
INLINE int pick_rests(int* picked, const float4* losses, const float* peaks, int blocks) {
    float2 total = 0;
    for (int b = 0; b < blocks; ++b)
        total += excesses_of(losses[b]) * (float2)(peaks[b] * peaks[b], 1) * (float)!is_grave(losses[b]);
    // A sum that overflows or underflows counts as too much.
    const bool loses_too_much = !(total.x < 0 && total.x > -INFINITY) || total.y > 0;
    int count = 0;
    for (int b = 0; b < blocks; ++b) {
        const float2 excess = excesses_of(losses[b]);
        picked[count] = b, count += is_grave(losses[b]) | (loses_too_much & ((excess.x > 0) | (excess.y > 0)));
    }
    return count;
}

INLINE void unpack(WEIGHT_SPACE Weights* weights, const Group* group) {
    UNROLL for (int plane = 0; plane < PLANES; ++plane)
        UNROLL for (int i = 0; i < 8; ++i)
            weights->quants[plane][i] =
                PLANES == 1 ? quants(group, i) ^ FLIP * 0x01010101u : QUANT_NIBBLES(group, i, plane);
    UNROLL for (int part = 0; part < SCALE_PARTS; ++part) {
        weights->scales[part] = scale(group, part);
#if HAS_OFFSET
        weights->offsets[part] = offset(group, part) - (BYTE_ZERO ? (float)BYTE_ZERO * scale(group, part) : (Real)0);
#endif
    }
}

// Each word is named before it is used, since the compiler cannot merge loads across `add_products`.
INLINE void add_words(Partial partials[][BANDS], WEIGHT_SPACE const Weights* w, BLOCK_SPACE const Block* x, int tokens,
                      int plane, int i) {
    Word bytes[BANDS];
    UNROLL for (int band = 0; band < BANDS; ++band) bytes[band] = w[band].quants[plane][i];
    FOR_EACH_TOKEN(token) {
        const Quad word = QUAD_AT(&x[token].words[i]);
        UNROLL for (int band = 0; band < BANDS; ++band)
            partials[token][band] = add_products(partials[token][band], bytes[band], word);
    }
}

INLINE void accumulate(Real sums[][BANDS], WEIGHT_SPACE const Weights* w, BLOCK_SPACE const Block* x, int tokens) {
    UNROLL for (int part = 0; part < SCALE_PARTS; ++part) {
        Integer dots[TILE_TOKENS][BANDS];
        FOR_EACH_SUM(token, band) dots[token][band] = 0;
        UNROLL for (int plane = 0; plane < PLANES; ++plane)
            UNROLL for (int first = part * PART_WORDS; first < (part + 1) * PART_WORDS; first += RUN) {
                Partial partials[TILE_TOKENS][BANDS];
                FOR_EACH_SUM(token, band) partials[token][band] = 0;
                UNROLL for (int i = first; i < first + RUN; ++i) add_words(partials, w, x, tokens, plane, i);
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
