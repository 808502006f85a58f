// The quants of codebook.cl, with a load for each lane and entry.
#pragma own look_up with_signs signed_quants nudged_quants

#ifdef CODEBOOK_SPACE
#define ENTRY_OF(group, entry) ((CODEBOOK_SPACE const CODEBOOK_ENTRY*)(group)->codebook)[entry]
#else
#define ENTRY_OF(group, entry) CODEBOOK[entry]
#endif

// `look_up` gives word `word` of a group's k-th entry. `with_signs` negates the integers whose bytes in `signs` have
// bit `place` set.
#if LANES == 8 && defined(__AVX2__) && !defined(NO_INLINE_ASSEMBLY)
#include "formats/codebook_blends.cl"
#else
INLINE Word look_up(const Group* group, int k, int word) {
    uint numbers[LANES];
    CODEBOOK_ENTRY entries[LANES];
    JOIN(vstore, LANES)(ENTRY_NUMBER(group, k), 0, numbers);
    UNROLL for (int lane = 0; lane < LANES; ++lane) entries[lane] = ENTRY_OF(group, numbers[lane]);
    return CONVERT(uint, LANES, JOIN(vload, LANES)(0, entries) >> 32 * word);
}

INLINE Word with_signs(Word magnitudes, Word signs, int place) {
    const Word negative = signs >> place & 0x01010101u;
    return (magnitudes ^ negative * (2 * QUANT_ZERO - 1u)) + negative;
}
#endif

// An entry's bytes are magnitudes plus QUANT_ZERO.
INLINE Word signed_quants(const Group* group, Word signs, int i) {
    return with_signs(ENTRY_VALUES == 8 ? look_up(group, i / 2, i % 2) : look_up(group, i, 0), signs, SIGN_PLACE(i));
}

// An entry has the digits of values b and b + 4 in bits 3 and 5 of byte b.
INLINE Word nudged_quants(const Group* group, Word down, int i) {
    return (look_up(group, i / 2, 0) >> (i % 2 * 2) & 0x18181818u) | NUDGES(down);
}
