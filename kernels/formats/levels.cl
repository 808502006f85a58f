// For formats whose nibbles choose among the 16 bytes that LEVELS lists. The table stays in registers.
//
//   levels(group, i)  the bytes that nibbles 4i to 4i + 3 choose
#pragma own level permute lying_levels levels LevelBytes chosen_bytes
#include "formats/group.cl"

INLINE uint level(int nibble) {
    const uchar each[16] = {LEVELS};
    return each[nibble];
}
#define LEVEL_WORDS as_uint4((uchar16)(LEVELS))

#if LANES == 1 && (defined(__NV_CL_C_VERSION) || defined(__NVPTX__))
// Each of the low four nibbles of `choices` picks one of eight bytes.
INLINE uint permute(uint low, uint high, uint choices) {
    uint bytes;
    asm("prmt.b32 %0, %1, %2, %3;" : "=r"(bytes) : "r"(low), "r"(high), "r"(choices));
    return bytes;
}

// The levels of nibbles 4 * side to 4 * side + 3 of a word, in the order in which they lie. The instructions of these
// steps share one slow pipe, which decides a mat-vec's speed.
#define HAS_LYING_LEVELS 1
INLINE uint lying_levels(uint word, int side) {
    const uint4 table = LEVEL_WORDS;
    // A nibble's top bit asks for the sign of its byte, so with small levels the wrong half of the table gives zero.
    if (((table.x | table.y | table.z | table.w) & 0x80808080) == 0)
        return permute(table.x, table.y, word >> 16 * side) +
               permute(table.z, table.w, (word ^ 0x88888888) >> 16 * side);
    const uint within = (word & 0x77777777) >> 16 * side, halves = (word >> 1 & 0x44444444) | 0x32103210;
    return permute(permute(table.x, table.y, within), permute(table.z, table.w, within), halves >> 16 * side);
}

// Two calls share the work on a word.
INLINE uint levels(const Group* group, int i) {
    const uint word = group->words[i % 4];
    return permute(lying_levels(word, 0), lying_levels(word, 1), i < 4 ? 0x6420 : 0x7531);
}

#elif (LANES == 16 && defined(__AVX512BW__)) || (LANES == 8 && defined(__AVX2__))
typedef char __attribute__((vector_size(4 * LANES))) LevelBytes;

INLINE Word chosen_bytes(const Group* group, int i, uint4 table) {
    const LevelBytes choices = __builtin_astype(nibbles(group, i), LevelBytes);
    const uint8 twice = (uint8)(table, table);
#if LANES == 16
    const LevelBytes bytes = __builtin_ia32_pshufb512(__builtin_astype((Word)(twice, twice), LevelBytes), choices);
#else
    const LevelBytes bytes = __builtin_ia32_pshufb256(__builtin_astype(twice, LevelBytes), choices);
#endif
    return __builtin_astype(bytes, Word);
}

INLINE Word levels(const Group* group, int i) { return chosen_bytes(group, i, LEVEL_WORDS); }
// For kernels that take the integers a nibble at a time.
#define QUANT_NIBBLES(group, i, plane) chosen_bytes(group, i, LEVEL_WORDS >> 4 * (plane) & 0x0f0f0f0fu)

#elif LANES == 1 && defined(cl_intel_subgroups)
// Intel's GPU compiler would keep the candidates below in 32 registers, and runs out of flags if each byte is chosen
// alone. So the low two bits of the nibbles choose by sums, in all four bytes at once: what one borrows, it pays back.
INLINE uint levels(const Group* group, int i) {
    uint bits[4], found[4];
    UNROLL for (int bit = 0; bit < 4; ++bit) bits[bit] = group->words[i % 4] >> (i / 4 * 4 + bit) & 0x01010101u;
    UNROLL for (int j = 0; j < 4; ++j) {
        const uint a = level(4 * j), b = level(4 * j + 1), c = level(4 * j + 2), d = level(4 * j + 3);
        found[j] = a * 0x01010101u + (b - a) * bits[0] + (c - a) * bits[1] + (a - b - c + d) * (bits[0] & bits[1]);
    }
    const uint odd = bits[2] * 255u;
    return bitselect(bitselect(found[0], found[1], odd), bitselect(found[2], found[3], odd), bits[3] * 255u);
}

#else
// Each bit of the nibbles halves the candidates, in all four bytes at once.
INLINE Word levels(const Group* group, int i) {
    Word candidates[16];
    UNROLL for (int j = 0; j < 16; ++j) candidates[j] = level(j) * 0x01010101u;
    UNROLL for (int bit = 0; bit < 4; ++bit) {
        const Word odd = (group->words[i % 4] >> (i / 4 * 4 + bit) & 0x01010101u) * 255u;
        UNROLL for (int j = 0; j < 8; ++j)
            if (j < 8 >> bit) candidates[j] = (candidates[2 * j] & ~odd) | (candidates[2 * j + 1] & odd);
    }
    return candidates[0];
}
#endif
