// Products of quantized weights with x rounded to int8, through integer dots or DPAS. See blocks.cl.
//
// A block is each token's 32 integers, each token's unit, the unit of each token's rest, for each part of a group each
// token's sum, and then the rests' integers. lib/product/rounding.cl picks the rests; the others have a unit of zero.
// Where weights have no offset, the sums come times -SIGNED_ZERO, which saves a step.
#include "lib/product/rounding.cl"

#define PASSES 1
#define INTEGER_WORDS (8 * TILE_TOKENS)
#define FACTOR_WORDS ((2 + SCALE_PARTS) * TILE_TOKENS)
#define REST_UNIT_AT(token) (TILE_TOKENS + (token))
#define SUM_AT(part, token) ((2 + (part)) * TILE_TOKENS + (token))
#define RESTS_AT (12 * TILE_TOKENS)
#define PART_WORDS (8 / SCALE_PARTS)

// Both sides of a dot are signed, so weights that take a whole byte move down by 128.
#define SIGNED_QUANTS(row, i) (quants(row, i) ^ (QUANT_BITS == 8 ? 0x80808080u : 0u))
#define SIGNED_ZERO (QUANT_ZERO - (QUANT_BITS == 8 ? 128 : 0))

INLINE float sum_over_lanes(float value, uint lanes) {
    UNROLL for (uint step = 1; step < lanes; step *= 2) value += intel_sub_group_shuffle_xor(value, step);
    return value;
}

// Gives a lane's four values in the steps of its block, and returns the size of one.
INLINE float measure(float4 x, float4* steps) {
    // As integers, the bits of magnitudes keep their order, with NaN above them all.
    const int4 magnitudes = as_int4(x) & INT_MAX;
    int bits = max(max(magnitudes.x, magnitudes.y), max(magnitudes.z, magnitudes.w));
    UNROLL for (uint step = 1; step < 8; step *= 2) bits = max(bits, intel_sub_group_shuffle_xor(bits, step));
    // The floor keeps the unit a normal number.
    const float peak = bits < as_int(INFINITY) ? fmax(as_float(bits), 128 * FLT_MIN) : NAN;
    *steps = x * (127 / peak);
    return peak * (1.0f / 127);
}

INLINE void keep_four(BLOCK_SPACE uint* block, int token, float4 x, bool wanted) {
    float4 steps, rest_steps;
    const float unit = measure(x, &steps);
    const float4 whole = rint(steps);
    const float excess_error = sum_over_lanes(sum4(EXCESS_ERROR(steps, whole)), 8),
                excess_of_small = sum_over_lanes(sum4(EXCESS_OF_SMALL(steps)), 8);
    const float rest_unit = measure(x - whole * unit, &rest_steps) * NEEDS_REST(excess_error, excess_of_small);
    const float4 rest = rint(rest_steps);
    const float sum = sum_over_lanes(sum4(whole) * unit + sum4(rest) * rest_unit, PART_WORDS);
    if (!wanted) return;

    const int i = LANE % 8;
    BLOCK_SPACE uint* factors = block + INTEGER_WORDS;
    block[token * 8 + i] = as_uint(convert_char4_sat(whole));
    block[RESTS_AT + token * 8 + i] = as_uint(convert_char4_sat(rest));
    // The first lane of each part keeps its sum, and two others the units. One store needs just one address.
    const int factor = i == 1 ? token : i == 2 ? REST_UNIT_AT(token) : SUM_AT(i / PART_WORDS, token);
    if (i < 3 || i % PART_WORDS == 0)
        factors[factor] = as_uint(i == 1 ? unit : i == 2 ? rest_unit : sum * (HAS_OFFSET ? 1 : -SIGNED_ZERO));
}

// Whether any token of a tile has a rest. The rests' units are the held words from `first` on, and lie in one run.
INLINE bool any_rest(const uint* words, int first) {
    return sub_group_any((uint)(LANE - first % SUB_GROUP_SIZE) < TILE_TOKENS && words[first / SUB_GROUP_SIZE] != 0);
}

typedef float TileSums[TILE_TOKENS];

// Each kind of device gives
//   part_dots   the dot products of a part of the lane's row with each token's first term
//   add_rests   adds the products of that part, whose scale is `step`, with the rests. It reads them itself, so that
//               they take no registers where a block has none
#if DPAS
#include "intel/dpas.cl"

typedef struct {
    Tokens integers;
    uint factors[RUNS_OF(FACTOR_WORDS)];
    global const uint* rests;
    bool has_rests;
} Held;
#define FACTOR(held, i) HELD_FLOAT((held)->factors, i)

INLINE void hold(Held* held, global const uint* block) {
    held->integers = read_tokens(block);
    HOLD_WORDS(held->factors, block + INTEGER_WORDS, FACTOR_WORDS);
    held->rests = block + RESTS_AT;
    held->has_rests = any_rest(held->factors, REST_UNIT_AT(0));
}

INLINE void part_dots(int dots[TILE_TOKENS], const uint w[8], const Held* x, int part) {
    vstore8(multiply_i8(x->integers, as_int8(vload8(0, w)), (int8)0), 0, dots);
}

INLINE void add_rests(float sums[TILE_TOKENS], const uint w[8], float step, const Held* x, int part) {
    int dots[TILE_TOKENS];
    vstore8(multiply_i8(read_tokens(x->rests), as_int8(vload8(0, w)), (int8)0), 0, dots);
    FOR_EACH_TOKEN(token) sums[token] += dots[token] * FACTOR(x, REST_UNIT_AT(token)) * step;
}
#else
typedef struct {
    uint words[RUNS_OF(INTEGER_WORDS + FACTOR_WORDS)];
    BLOCK_SPACE const uint* rests;
    bool has_rests;
} Held;
#define FACTOR(held, i) HELD_FLOAT((held)->words, INTEGER_WORDS + (i))
#define FOR_EACH_WORD(i, part) UNROLL for (int i = (part) * PART_WORDS; i < ((part) + 1) * PART_WORDS; ++i)

INLINE void hold(Held* held, BLOCK_SPACE const uint* block) {
    HOLD_WORDS(held->words, block, INTEGER_WORDS + FACTOR_WORDS);
    held->rests = block + RESTS_AT;
    held->has_rests = TILE_TOKENS == 1 ? FACTOR(held, REST_UNIT_AT(0)) != 0
                                       : any_rest(held->words, INTEGER_WORDS + REST_UNIT_AT(0));
}

INLINE void part_dots(int dots[TILE_TOKENS], const uint w[8], const Held* x, int part) {
    FOR_EACH_TOKEN(token) dots[token] = 0;
    FOR_EACH_WORD(i, part)
        FOR_EACH_TOKEN(token) dots[token] = add_byte_dot(dots[token], w[i], HELD_WORD(x->words, token * 8 + i));
}

INLINE void add_rests(float sums[TILE_TOKENS], const uint w[8], float step, const Held* x, int part) {
    FOR_EACH_TOKEN(token) {
        const float unit = FACTOR(x, REST_UNIT_AT(token));
        // A lone token was tested in `hold`, and the compiler would branch on it twice.
        if (TILE_TOKENS > 1 && unit == 0) continue;
        int dot = 0;
        FOR_EACH_WORD(i, part) dot = add_byte_dot(dot, w[i], x->rests[token * 8 + i]);
        sums[token] += dot * unit * step;
    }
}
#endif

INLINE void accumulate(TileSums sums[TILES], const Group* row, const Held x[TILES], int pass) {
    // Decoded part by part, nvfp4 would spill.
    uint quads[8];
    UNROLL for (int i = 0; i < 8; ++i) quads[i] = SIGNED_QUANTS(row, i);
    UNROLL for (int part = 0; part < SCALE_PARTS; ++part) {
        // DPAS always takes 32 columns, so those of the other part are zero.
        uint w[8];
        UNROLL for (int i = 0; i < 8; ++i) w[i] = i / PART_WORDS == part ? quads[i] : 0;
        const float step = scale(row, part);
        const float base = SIGNED_ZERO ? offset(row, part) - SIGNED_ZERO * step : offset(row, part);
        FOR_EACH_TILE(tile) {
            int dots[TILE_TOKENS];
            part_dots(dots, w, &x[tile], part);
            FOR_EACH_TOKEN(token) {
                const float unit = FACTOR(&x[tile], token), sum = FACTOR(&x[tile], SUM_AT(part, token));
                const float dot = HAS_OFFSET || !SIGNED_ZERO ? dots[token] * unit : dots[token] * unit + sum;
                sums[tile][token] += dot * step;
                if (HAS_OFFSET) sums[tile][token] += sum * base;
            }
            if (x[tile].has_rests) add_rests(sums[tile], w, step, &x[tile], part);
        }
    }
}
