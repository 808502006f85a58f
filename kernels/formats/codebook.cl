// For formats whose groups name entries of a table: CODEBOOK, which has CODEBOOK_BYTES of CODEBOOK_ENTRY integers.
// A decoder's `#codebook` line defines those, and group.cl says where a kernel finds the table. Their shared word is
// the f16 unit of their scales.
#pragma own look_up odd_scale with_signs with_parities nudged_digits signs_of_eight signs_of_bytes signs_of_sevens
#include "formats/group.cl"

#ifdef CODEBOOK_SPACE
#define ENTRY_OF(group, entry) ((CODEBOOK_SPACE const CODEBOOK_ENTRY*)(group)->codebook)[entry]
#else
#define ENTRY_OF(group, entry) CODEBOOK[entry]
#endif

// Word `word` of an entry.
INLINE Word look_up(const Group* group, Word entry, int word) {
    uint numbers[LANES];
    CODEBOOK_ENTRY entries[LANES];
    JOIN(vstore, LANES)(entry, 0, numbers);
    UNROLL for (int lane = 0; lane < LANES; ++lane) entries[lane] = ENTRY_OF(group, numbers[lane]);
    return CONVERT(uint, LANES, JOIN(vload, LANES)(0, entries) >> 32 * word);
}

#define BYTE_OF(word, i) MOVE_BITS(word, 8 * (i), 0, 255u)

// Scale n is 2n + 1 steps of the unit.
INLINE Real odd_scale(const Group* group, Word n, float step) {
    return LOW_HALF(group->shared) * (SMALL_REAL(n) * (2 * step) + step);
}

// An entry's bytes are magnitudes plus QUANT_ZERO. In a word of signs, nibble k of byte b has in bit j the sign of
// value 8j + 4k + b.
INLINE Word with_signs(Word magnitudes, Word signs, int i) {
    const Word negative = signs >> (i / 2 + i % 2 * 4) & 0x01010101u;
    return (magnitudes ^ negative * (2 * QUANT_ZERO - 1u)) + negative;
}

// Where each eight values have an even number of minus signs, the top nibble is spare. This works out its signs.
INLINE Word with_parities(Word signs) {
    Word parities = signs ^ signs << 16;
    parities ^= parities << 8;
    return signs ^ ((parities ^ parities << 4) & 0xf0000000u);
}

// An entry has the digits of values b and b + 4 in bits 3 and 5 of byte b. The integers are 8 apart, and nudged one
// down or one up.
INLINE Word nudged_digits(Word entry, Word down, int i) {
    return (entry >> (i % 2 * 2) & 0x18181818u) | (0x02020202u - down * 0x02020202u);
}

// These make a word of signs from GGUF's order, in which the bits follow the values.
INLINE uint signs_of_eight(uint bits) { return spread_bits(bits) | spread_bits(bits >> 4) << 4; }
INLINE uint signs_of_bytes(global const uchar* bytes) {
    uint signs = 0;
    UNROLL for (int j = 0; j < 4; ++j) signs |= signs_of_eight(bytes[j]) << j;
    return signs;
}
INLINE uint signs_of_sevens(uint word) {
    uint signs = word & 0xf0000000u;
    UNROLL for (int j = 0; j < 4; ++j) signs |= signs_of_eight(word >> 7 * j & 127) << j;
    return signs;
}
