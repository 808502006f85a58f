// The quants of codebook.cl with AVX-512's VBMI. An entry's digits are two bytes, its sides. One permutation searches a
// side of 128 entries for the 64 numbers that a word of a group has in all lanes. Each four values then take one
// instruction to spread their digits, one to join them with their signs, and one to look up their integers.
#pragma own Chars WideChars bytes_at looked_up sides_of search_sides find_sides spread_digits integers_for
#pragma own signed_quants nudged_quants
#include "formats/codebook_search.cl"

typedef uchar Chars __attribute__((ext_vector_type(64)));
typedef uchar WideChars __attribute__((ext_vector_type(128), aligned(2)));
#define AS_CHARS(word) __builtin_astype(word, Chars)

// The four bytes that start at these bits of each lane. What lies outside the lane is undefined.
INLINE Word bytes_at(Word word, int4 bits) {
    const Word places = as_uint(convert_uchar4(bits & 63)) + as_uint16(LANE_NUMBERS) % 2 * 0x20202020u;
    Word bytes;
    __asm__("vpmultishiftqb %2, %1, %0" : "=v"(bytes) : "v"(places), "v"(word));
    return bytes;
}

// The low six bits of each byte choose from the table.
INLINE Word looked_up(Chars table, Word choices) {
    Word bytes;
    __asm__("vpermb %2, %1, %0" : "=v"(bytes) : "v"(choices), "v"(table));
    return bytes;
}

// One side of 64 entries, which the compiler works out. Of eight values, a side has the first four or the last four.
INLINE Chars sides_of(int run, int side) {
    const WideChars entries = ((constant WideChars*)CODEBOOK_DIGITS)[run];
    if (ENTRY_VALUES == 4) return side ? entries.odd : entries.even;
    return (entries.even >> (Chars)(4 * side) & (Chars)15) | entries.odd >> (Chars)(4 * side) << (Chars)4;
}

// Among the 256 entries of a piece.
INLINE Chars search_sides(Chars numbers, int piece, int side) {
    Chars found[2] = {numbers, numbers};
    UNROLL for (int i = 0, run = 4 * piece; i < 2; ++i, run += 2)
        __asm__("vpermi2b %2, %1, %0" : "+v"(found[i]) : "v"(sides_of(run, side)), "v"(sides_of(run + 1, side)));
    return numbers >= (Chars)128 ? found[1] : found[0];
}

// That side of the four entries whose numbers are in word `w`.
INLINE Word find_sides(const Group* group, int w, int side) {
#if CODEBOOK_SIZE > 256
    const Chars pieces = AS_CHARS(bytes_at(HIGH_BITS(group), HIGH_PLACE(4 * w + (int4)(0, 1, 2, 3))));
#else
    const Chars pieces = 0;
#endif
    CHOOSE_PIECE(Chars, found, CODEBOOK_SIZE / 256, (pieces & (Chars)(1 << bit)) != (Chars)0,
                 search_sides(AS_CHARS(group->words[w]), piece, side))
    return __builtin_astype(found, Word);
}

// The digits of values 4i to 4i + 3, each from bit `place` up in its byte. The other bits are undefined.
INLINE Word spread_digits(const Group* group, int i, int place) {
    if (ENTRY_VALUES == 8) return bytes_at(find_sides(group, 0, i % 2), (int4)(0, 4, 2, 6) + i / 2 * 8 - place);
    // Entry i and the one two from it, whole, in each lane's halves.
    const Word low = find_sides(group, i / 4, 0), high = find_sides(group, i / 4, 1);
    const Word entries = bitselect(low >> i % 2 * 8, high << (1 - i % 2) * 8, (Word)0xff00ff00u);
    return bytes_at(entries, (int4)(0, 8, 4, 12) + i % 4 / 2 * 16 - place);
}

// A choice has a digit on top, and below it as many signs as fit, which saves most of their shifts.
#define SIGN_BITS (ENTRY_VALUES == 8 ? 4 : 3)

INLINE Chars integers_for(int sign_bit) {
    const uchar integers[16] = {CODEBOOK_INTEGERS};
    Chars table;
    UNROLL for (int i = 0; i < 64; ++i) table[i] = integers[(i >> SIGN_BITS) + (i >> sign_bit & 1) * 8];
    return table;
}

INLINE Word signed_quants(const Group* group, Word signs, int i) {
    const int sign_bit = SIGN_PLACE(i) % SIGN_BITS;
    const Word choices = bitselect(spread_digits(group, i, SIGN_BITS), signs >> (SIGN_PLACE(i) - sign_bit),
                                   (Word)(((1u << SIGN_BITS) - 1) * 0x01010101u));
    return looked_up(integers_for(sign_bit), choices);
}

INLINE Word nudged_quants(const Group* group, Word down, int i) {
    return (spread_digits(group, i, 3) & 0x18181818u) | NUDGES(down);
}
