// Decodes weights to 16 bits, as the tensor cores take them.
#pragma own integer_pair line_of decode_halves decode_fragment
#include "lib/product/nearest_zero.cl"

// A byte under 0x64 is the f16 number 1024 + byte, and under 0x54 it is 64 + byte / 16. An instruction has room for one
// constant, so if the assembler knew these too, it would load the other one again before each use.
#define EXPONENTS (0x5464 * (uint)get_num_groups(1))

#if QUANT_BITS
// Integers 4i + 2p and the next, less QUANT_ZERO and `steps`, as a pair of f16.
INLINE uint integer_pair(const Group* group, int i, int p, int steps) {
    uint pair;
#if HAS_FP4_NIBBLES
    // With its sign three bits further up, a nibble is the top byte of an f16 that is 2^-15 of the level.
    const uint word = group->words[i % 4];
    const uint tops = i < 4 ? (word & 0x0f0f0f0f) * 2 + 0x70707070 & 0x8e8e8e8e
                            : bitselect(word >> 3 & 0x0e0e0e0e, word, 0x80808080u);
    asm("mul.rn.f16x2 %0, %1, %2;" : "=r"(pair) : "r"(pick_bytes(tops, 0, p ? 0x3424 : 0x1404)), "r"(0x78007800));
#else
    // A high nibble can stay where it is.
    const bool stays = QUANT_BITS == 4 && i >= 4;
    const uint bytes = quants(group, i) << (stays ? 4 : 0);
    const uint zero = stays ? 0x5400 + 16 * QUANT_ZERO : 0x6400 + QUANT_ZERO + steps;
    pair = pick_bytes(bytes, EXPONENTS, (p ? 0x4342 : 0x4140) + (stays ? 0x1010 : 0));
    asm("sub.rn.f16x2 %0, %0, %1;" : "+r"(pair) : "r"(zero * 0x10001u));
#endif
    return pair;
}

// A part's weights are (integer - QUANT_ZERO - steps) * factor + addend. Both of those are pairs of equal f16.
INLINE uint2 line_of(const Group* group, int part, int* steps) {
    // Coarser integers hide the error that counting from near zero spares: it stays under 2%.
    const bool counts_from_zero = HAS_OFFSET && QUANT_BITS > 4;
#if HAS_K_LINES && QUANT_BITS <= 4
    uint2 line;
    asm("{ .reg .b32 both; .reg .b16 factor, addend; sub.rn.f16x2 both, %2, %3; mul.rn.f16x2 both, both, %4; "
        "mov.b32 {factor, addend}, both; mov.b32 %0, {factor, factor}; mov.b32 %1, {addend, addend}; "
        "neg.f16x2 %1, %1; }"
        : "=r"(line.x), "=r"(line.y)
        : "r"(pick_bytes(group->head, EXPONENTS, 0x4140)), "r"(0x64006400), "r"(group->shared));
    return line;
#else
    const float factor = scale(group, part), base = offset(group, part);
    if (counts_from_zero) *steps = steps_to_zero(factor, base);
    const float addend = counts_from_zero ? base + *steps * factor : base;
    return (uint2)(pack_f16(factor, factor), HAS_OFFSET ? pack_f16(addend, addend) : 0);
#endif
}
#endif

// Values 4i to 4i + 3 of a group, as two pairs of 16-bit floats.
INLINE uint2 decode_halves(const Group* group, int i) {
#if QUANT_BITS
    int steps = 0;
    const uint2 line = line_of(group, i / 4, &steps);
    uint pairs[2];
    UNROLL for (int p = 0; p < 2; ++p) {
        pairs[p] = integer_pair(group, i, p, steps);
        asm("fma.rn.f16x2 %0, %0, %1, %2;" : "+r"(pairs[p]) : "r"(line.x), "r"(line.y));
    }
    return (uint2)(pairs[0], pairs[1]);
#elif defined(HALF_PAIR_UNIT)
    const float unit = HALF_PAIR_UNIT(group);
    uint pairs[2];
    UNROLL for (int p = 0; p < 2; ++p)
        asm("mul.rn.f16x2 %0, %1, %2;" : "=r"(pairs[p]) : "r"(half_pair(group, 2 * i + p)), "r"(pack_f16(unit, unit)));
    return (uint2)(pairs[0], pairs[1]);
#else
    return (uint2)(group->words[2 * i], group->words[2 * i + 1]);
#endif
}

// The left operand of an m16n8k16 product: values 4i to 4i + 3 of this lane's group in both bands.
INLINE uint4 decode_fragment(const Cells* cells, int i) {
    const uint2 upper = decode_halves(&cells->band[0], i), lower = decode_halves(&cells->band[1], i);
    return (uint4)(upper.x, lower.x, upper.y, lower.y);
}
