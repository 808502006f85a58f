// Decodes weights to 16 bits, as the tensor cores take them.
#pragma own integer_pair decode_halves decode_fragment
#include "lib/product/nearest_zero.cl"

// An instruction has room for one constant. Given two, the assembler would load one of them again before each use.
#define UNKNOWN_ONE ((uint)get_num_groups(1))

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
    // A byte under 0x64 is the f16 number 1024 + byte. One under 0x54 is 64 + byte / 16, so a high nibble can stay.
    const bool stays = QUANT_BITS == 4 && i >= 4;
    const uint bytes = quants(group, i) << (stays ? 4 : 0);
    const uint zero = stays ? 0x5400 + 16 * QUANT_ZERO : 0x6400 + QUANT_ZERO + steps;
    pair = pick_bytes(bytes, 0x5464 * UNKNOWN_ONE, (p ? 0x4342 : 0x4140) + (stays ? 0x1010 : 0));
    asm("sub.rn.f16x2 %0, %0, %1;" : "+r"(pair) : "r"(zero * 0x10001u));
#endif
    return pair;
}
#endif

// Values 4i to 4i + 3 of a group, as two pairs of 16-bit floats.
INLINE uint2 decode_halves(const Group* group, int i) {
#if QUANT_BITS
    const float factor = scale(group, i / 4), base = offset(group, i / 4);
    // Coarser integers hide the error that this spares: it stays under 2%.
    const int steps = HAS_OFFSET && QUANT_BITS > 4 ? steps_to_zero(factor, base) : 0;
    const float addend = HAS_OFFSET && QUANT_BITS > 4 ? base + steps * factor : base;
    uint pairs[2];
    UNROLL for (int p = 0; p < 2; ++p) {
        pairs[p] = integer_pair(group, i, p, steps);
        asm("fma.rn.f16x2 %0, %0, %1, %2;"
            : "+r"(pairs[p])
            : "r"(pack_f16(factor, factor)), "r"(HAS_OFFSET ? pack_f16(addend, addend) : 0));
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
