// The quants of codebook.cl with AVX-512 but no VBMI. One permutation searches 64 entries for 32 numbers. A shuffle of
// the CODEBOOK_INTEGERS then applies a digit and its sign at once.
#pragma own Shorts LooseShorts DigitBytes shuffled_bytes find_digits digits_of signed_quants nudged_quants
#include "formats/codebook_search.cl"

typedef short Shorts __attribute__((ext_vector_type(32)));
typedef Shorts __attribute__((aligned(2))) LooseShorts;
typedef char DigitBytes __attribute__((vector_size(64)));

// Each byte of `choices` picks one of the 16 around it.
INLINE Word shuffled_bytes(Word bytes, Word choices) {
    return __builtin_astype(
        __builtin_ia32_pshufb512(__builtin_astype(bytes, DigitBytes), __builtin_astype(choices, DigitBytes)), Word);
}

// Entry k and the one two from it, in each lane's halves.
INLINE Word find_digits(const Group* group, int k) {
    const Shorts numbers = __builtin_astype(TWO_NUMBERS(group, k), Shorts);
    constant LooseShorts* table = (constant LooseShorts*)CODEBOOK_DIGITS;
    CHOOSE_PIECE(Shorts, found, CODEBOOK_SIZE / 64, (numbers & (Shorts)(64 << bit)) != (Shorts)0,
                 __builtin_ia32_vpermi2varhi512(table[2 * piece], numbers, table[2 * piece + 1]))
    return __builtin_astype(found, Word);
}

// Entry k, with the digit of value b at the bottom of byte b, and of value b + 4 in its high nibble.
INLINE Word digits_of(const Group* group, int k) {
    const Word places = (as_uint16(LANE_NUMBERS) % 4 * 4 + (k & 2)) * 0x01010101u + 0x01000100u;
    const Shorts twice = __builtin_astype(shuffled_bytes(find_digits(group, k), places), Shorts);
    return __builtin_astype(twice >> __builtin_astype((Word)(16 / ENTRY_VALUES << 16), Shorts), Word);
}

INLINE Word signed_quants(const Group* group, Word signs, int i) {
    const Word digits = ENTRY_VALUES == 8 ? digits_of(group, i / 2) >> (i % 2 * 4) & 0x03030303u
                                          : digits_of(group, i) & 0x07070707u;
    const uint4 integers = as_uint4((uchar16)(CODEBOOK_INTEGERS));
    return shuffled_bytes((Word)(integers, integers, integers, integers),
                          digits | MOVE_BITS(signs, SIGN_PLACE(i), 3, 0x01010101u));
}

INLINE Word nudged_quants(const Group* group, Word down, int i) {
    return MOVE_BITS(digits_of(group, i / 2), i % 2 * 4, 3, 0x03030303u) | NUDGES(down);
}
