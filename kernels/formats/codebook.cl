// For formats whose groups name entries of a table: CODEBOOK, which has CODEBOOK_SIZE integers of the type
// CODEBOOK_ENTRY, in CODEBOOK_BYTES. A decoder's `#codebook` line defines those, and group.cl says where a kernel finds
// the table. Their shared word is the f16 unit of their scales.
//
// A decoder says that each entry has ENTRY_VALUES. Byte k of a group's words has the low bits of its k-th entry's
// number. Any others are in the word HIGH_BITS(group), from bit HIGH_PLACE(k) up. Its quants are
//   signed_quants(group, signs, i)  where entries are magnitudes
//   nudged_quants(group, down, i)   where they are ternary digits
#pragma own odd_scale with_parities signs_of_eight signs_of_bytes signs_of_sevens
#include "formats/group.cl"

#define BYTE_OF(word, i) MOVE_BITS(word, 8 * (i), 0, 255u)
#if CODEBOOK_SIZE > 256
#define HIGH_PART(group, k) MOVE_BITS(HIGH_BITS(group), HIGH_PLACE(k), 8, CODEBOOK_SIZE / 256 - 1u)
#else
#define HIGH_PART(group, k) 0u
#endif
#define ENTRY_NUMBER(group, k) (BYTE_OF((group)->words[(k) / 4], (k) % 4) | HIGH_PART(group, k))
// That of entry k and of the one two from it, in a word's halves.
#define TWO_NUMBERS(group, k)                                                              \
    (((group)->words[(k) / 4] >> (k) % 2 * 8 & 0x00ff00ffu) | HIGH_PART(group, (k) & ~2) | \
     HIGH_PART(group, (k) | 2) << 16)

// Scale n is 2n + 1 steps of the unit.
INLINE Real odd_scale(const Group* group, Word n, float step) {
    return LOW_HALF(group->shared) * (SMALL_REAL(n) * (2 * step) + step);
}

// Where each eight values have an even number of minus signs, the top nibble is spare. This works out its signs.
INLINE Word with_parities(Word signs) {
    Word parities = signs ^ signs << 16;
    parities ^= parities << 8;
    return signs ^ ((parities ^ parities << 4) & 0xf0000000u);
}

// In a word of signs, nibble k of byte b has in bit j the sign of value 8j + 4k + b.
#define SIGN_PLACE(i) ((i) / 2 + (i) % 2 * 4)

// Nudged integers are 8 apart, and one down or one up.
#define NUDGES(down) (0x02020202u - (down) * 0x02020202u)

// PoCL's packages compile for the first CPU of each generation, so the compiler may not know of the host's VBMI.
#if LANES == 16 && defined(__AVX512BW__) && !defined(NO_INLINE_ASSEMBLY) && (defined(__AVX512VBMI__) || HOST_HAS_VBMI)
#include "formats/codebook_bytes.cl"
// Without that, searching the largest table takes as long as the loads.
#elif LANES == 16 && defined(__AVX512BW__) && CODEBOOK_SIZE <= 1024
#include "formats/codebook_digits.cl"
#else
#include "formats/codebook_entries.cl"
#endif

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
