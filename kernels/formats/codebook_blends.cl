// For codebook_entries.cl with AVX2. Each lane's entry is broadcast from memory and blended in. Left alone, LLVM would
// extract and insert lane by lane, which takes twice as long, and gathers are slower still on many CPUs.
#pragma own SignedBytes lane_number everywhere

typedef char SignedBytes __attribute__((ext_vector_type(32)));

// Numbers leave their vector four at a time, or eight if they are bytes.
INLINE ulong lane_number(const Group* group, int k, int lane) {
#if CODEBOOK_SIZE > 256
    const Word packed = TWO_NUMBERS(group, k);
    const int place = k / 2 % 2 * 16, mask = 0xffff;
#else
    const Word packed = group->words[k / 4];
    const int place = k % 4 * 8, mask = 0xff;
#endif
    ulong two_lanes = as_ulong4(packed)[lane / 2];
    __asm__("" : "+r"(two_lanes));
    ulong number = two_lanes >> (lane % 2 * 32 + place) & mask;
    __asm__("" : "+r"(number));
    return number;
}

INLINE Word everywhere(const Group* group, int k, int lane) {
    const CODEBOOK_ENTRY entry = ENTRY_OF(group, lane_number(group, k, lane));
    Word copies = sizeof(entry) == 8 ? as_uint8((ulong4)entry) : (Word)(uint)entry;
    __asm__("" : "+x"(copies));
    return copies;
}

INLINE Word look_up(const Group* group, int k, int word) {
    if (sizeof(CODEBOOK_ENTRY) == 4) {
        Word entries = everywhere(group, k, 0);
        UNROLL for (int lane = 1; lane < 8; ++lane)
            entries = LANE_NUMBERS == lane ? everywhere(group, k, lane) : entries;
        return entries;
    }
    // One instruction takes two words from each of these, in each half of a vector.
    Word sources[2];
    UNROLL for (int i = 0; i < 2; ++i) {
        sources[i] = everywhere(group, k, 2 * i);
        UNROLL for (int j = 1; j < 4; ++j)
            sources[i] = LANE_NUMBERS / 2 == j ? everywhere(group, k, 2 * i + j % 2 + j / 2 * 4) : sources[i];
        __asm__("" : "+x"(sources[i]));
    }
    return word == 0 ? (Word)(sources[0].s02, sources[1].s02, sources[0].s46, sources[1].s46)
                     : (Word)(sources[0].s13, sources[1].s13, sources[0].s57, sources[1].s57);
}

INLINE Word with_signs(Word magnitudes, Word signs, int place) {
    const SignedBytes positive = __builtin_astype(magnitudes, SignedBytes);
    // No byte borrows.
    const SignedBytes negative = __builtin_astype(2 * QUANT_ZERO * 0x01010101u - magnitudes, SignedBytes);
    return __builtin_astype(__builtin_astype(signs << (7 - place), SignedBytes) ? negative : positive, Word);
}
