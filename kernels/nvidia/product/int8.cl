// Products of quantized weights with x as blocks of 32, in TILE_SPACE. A value is two signed bytes: whole steps, and
// its rest in 256ths of one. Unless EVERY_REST is set, only the blocks that lib/product/rounding.cl picks keep their
// rests.
#pragma own RoundedTile sum_over_block peak_of_block needs_rests sums_for_format keep_rounded add_half add_bytes
#pragma own add_both_bytes multiply_rounded
#include "lib/product/rounding.cl"

// Such a format gives its scales and minimums as bytes, as q2_k.cl does.
#define HALF_OFFSETS (HAS_OFFSET && SCALE_PARTS == 2)

// Where a whole block has one scale, x may take the order in which the weights are cheapest to decode: columns i and
// i + 16 in turns.
#if HAS_LYING_LEVELS && SCALE_PARTS == 1
#define IN_DOT_ORDER(x) (x).s04152637
#define DOT_QUANTS(w, i) lying_levels((w)->words[(i) % 4], (i) / 4)
#else
#define IN_DOT_ORDER(x) (x)
#define DOT_QUANTS(w, i) quants(w, i)
#endif

// 128 columns of one token. The four blocks lie side by side, so that a warp's reads never meet in a bank.
typedef struct {
    struct {
        int4 steps[4], rests[4];
    } sides[2];
    // The size of a 256th of a step, and the two numbers of `sums_for_format`. The size's last bit says whether there
    // are rests, so that most formats need load only half of this.
    int4 blocks[4];
} RoundedTile;

// Adding this to a number of 256ths rounds it. The second byte then has its steps, and the first 128 plus its rest.
#define SHIFTER (0x1.8p23f + 128)

INLINE int sum_over_block(int x) {
    x += integer_xor(x, 1);
    return x + integer_xor(x, 2);
}

// As integers, the bits of magnitudes keep their order, with NaN above them all. The floor keeps the unit normal.
INLINE float peak_of_block(float8 x) {
    const int4 four = max(as_int4(x.lo) & INT_MAX, as_int4(x.hi) & INT_MAX);
    int peak = max(max(max(four.x, four.y), max(four.z, four.w)), as_int(0x1p-110f));
    UNROLL for (int mask = 1; mask < 4; mask *= 2) peak = max(peak, integer_xor(peak, mask));
    return as_float(peak);
}

INLINE bool needs_rests(float8 steps) {
    const float excess_error = sum_over_lanes(sum8(EXCESS_ERROR(steps, rint(steps))), 1, 4),
                excess_of_small = sum_over_lanes(sum8(EXCESS_OF_SMALL(steps)), 1, 4);
    return NEEDS_REST(excess_error, excess_of_small);
}

// What the weights' zero or offset needs of a block, from this lane's sums in each half.
INLINE int2 sums_for_format(int2 own, float unit) {
    const int2 sums = SCALE_PARTS == 2 ? (int2)(sum_over_block(own.x), sum_over_block(own.y))
                                       : (int2)sum_over_block(own.x + own.y);
    if (HALF_OFFSETS) return (int2)(two_shorts(sums.x >> 8, sums.y >> 8), two_shorts(sums.x & 255, sums.y & 255));
    return HAS_OFFSET ? as_int(sums.x * unit) : sums * -QUANT_ZERO;
}

// Four lanes round a block, and each has four columns of both its halves. Every group of a mat-vec does so for all of
// x, and conversions would be its slowest instructions, so there are none.
INLINE void keep_rounded(TILE_SPACE RoundedTile* tile, float8 x) {
    const int block = LANE / 4 % 4;
    const float unit = peak_of_block(x) * (1.0f / (127 * 256));
    const float8 fine = IN_DOT_ORDER(x) * native_recip(unit);
    const bool has_rests = EVERY_REST || needs_rests(fine / 256);
    const uint8 shifted = as_uint8((has_rests ? fine : 256 * rint(fine / 256)) + SHIFTER);
    int own_sums[2];
    UNROLL for (int side = 0; side < 2; ++side) {
        const uint4 bits = side == 0 ? shifted.lo : shifted.hi;
        const uint front = pick_bytes(bits.x, bits.y, 0x5140), back = pick_bytes(bits.z, bits.w, 0x5140);
        ((TILE_SPACE uint*)&tile->sides[side].steps[block])[LANE % 4] = pick_bytes(front, back, 0x7632);
        ((TILE_SPACE uint*)&tile->sides[side].rests[block])[LANE % 4] = pick_bytes(front, back, 0x5410) ^ 0x80808080u;
        own_sums[side] = bits.x + bits.y + bits.z + bits.w - 4 * as_uint(SHIFTER);
    }
    const int2 sums = sums_for_format(vload2(0, own_sums), unit);
    if (LANE % 4 == 0) tile->blocks[block] = (int4)((as_int(unit) & ~1) | has_rests, sums, 0);
}

INLINE int add_half(int total, const Group* w, int side, int4 x) {
    total = dp4a(DOT_QUANTS(w, 4 * side + 1), x.y, dp4a(DOT_QUANTS(w, 4 * side), x.x, total));
    return dp4a(DOT_QUANTS(w, 4 * side + 3), x.w, dp4a(DOT_QUANTS(w, 4 * side + 2), x.z, total));
}

// `dots` has a number for each part of each band's group.
INLINE void add_bytes(int2 dots[2], const Cells* cells, int4 low, int4 high) {
    UNROLL for (int band = 0; band < 2; ++band) {
        dots[band].x = add_half(dots[band].x, &cells->band[band], 0, low);
        if (SCALE_PARTS == 1) dots[band].x = add_half(dots[band].x, &cells->band[band], 1, high);
        if (SCALE_PARTS == 2) dots[band].y = add_half(dots[band].y, &cells->band[band], 1, high);
    }
}

#if DOTS_BY_MMA
// The same for steps and rests at once, in an eighth of the instructions. Column 2g of the tensor cores' right operand
// has the steps of block g, and column 2g + 1 its rests, with zeros for the other blocks. So each lane gets the dots
// of its own groups.
INLINE void add_both_bytes(int2 steps[2], int2 rests[2], const Cells* cells, TILE_SPACE const RoundedTile* tile) {
    int dots[2][4] = {{steps[0].x, rests[0].x, steps[1].x, rests[1].x},
                      {steps[0].y, rests[0].y, steps[1].y, rests[1].y}};
    UNROLL for (int side = 0; side < 2; ++side) {
        TILE_SPACE const int4* own = (TILE_SPACE const int4*)&tile->sides[side] + LANE % 8;
        const int4 x = LANE / 8 == LANE % 4 ? *own : (int4)0;
        UNROLL for (int i = 4 * side; i < 4 * side + 4; i += 2) {
            const uint4 w = (uint4)(DOT_QUANTS(&cells->band[0], i), DOT_QUANTS(&cells->band[1], i),
                                    DOT_QUANTS(&cells->band[0], i + 1), DOT_QUANTS(&cells->band[1], i + 1));
            MMA_OF_BYTES(dots[SCALE_PARTS == 2 ? side : 0], w, i % 4 ? x.z : x.x, i % 4 ? x.w : x.y);
        }
    }
    UNROLL for (int band = 0; band < 2; ++band) {
        steps[band] = (int2)(dots[0][2 * band], dots[1][2 * band]);
        rests[band] = (int2)(dots[0][2 * band + 1], dots[1][2 * band + 1]);
    }
}
#endif

// Adds the products with the steps of a lane's block, with its rests, or with both. Returns 1 if it has rests.
INLINE uint multiply_rounded(float sums[2], const Cells* cells, TILE_SPACE const RoundedTile* tile, bool with_steps,
                             bool with_rests) {
    int4 block = tile->blocks[LANE % 4];
    if (!with_steps) block.yz = 0;
    const int2 start = HAS_OFFSET ? 0 : block.yz;
    int2 steps[2] = {0, 0}, rests[2] = {start, start};
#if DOTS_BY_MMA
    add_both_bytes(steps, rests, cells, tile);
#else
    if (with_steps) add_bytes(steps, cells, tile->sides[0].steps[LANE % 4], tile->sides[1].steps[LANE % 4]);
    if (with_rests) add_bytes(rests, cells, tile->sides[0].rests[LANE % 4], tile->sides[1].rests[LANE % 4]);
#endif

    const float unit = as_float(block.x);
    UNROLL for (int band = 0; band < 2; ++band) {
        const Group* w = &cells->band[band];
        const int2 dots = 256 * steps[band] + rests[band];
#if HALF_OFFSETS
        const int scaled = 256 * dp2a(two_shorts(steps[band].x, steps[band].y), HALF_SCALES(w)) +
                           dp2a(two_shorts(rests[band].x, rests[band].y), HALF_SCALES(w));
        const int lowered = 256 * dp2a(block.y, HALF_MINIMUMS(w)) + dp2a(block.z, HALF_MINIMUMS(w));
        sums[band] += unit * (SCALE_UNIT(w) * scaled - MINIMUM_UNIT(w) * lowered);
#elif SCALE_PARTS == 2
        sums[band] += unit * (scale(w, 0) * dots.x + scale(w, 1) * dots.y);
#else
        sums[band] += scale(w, 0) * unit * dots.x;
        if (HAS_OFFSET) sums[band] += offset(w, 0) * as_float(block.y);
#endif
    }
    return block.x & 1;
}
