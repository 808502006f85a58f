// How the K formats' blocks of 256 interleave their groups in GGUF's order: each run of 32 bytes has one field of
// value i in byte i, for as many groups as fit.
#pragma own gather_nibbles gather_pairs gather_plane
#include "formats/group.cl"

INLINE void gather_nibbles(global const uchar* run, int shift, Group* group) {
    UNROLL for (int i = 0; i < 4; ++i) {
        const uint low = WORD_AT(run, 4 * i) >> shift, high = WORD_AT(run, 16 + 4 * i) >> shift;
        group->words[i] = (low & 0x0f0f0f0f) | (high & 0x0f0f0f0f) << 4;
    }
}

// From two runs, into two words.
INLINE void gather_pairs(global const uchar* runs, int index, Word* words) {
    words[0] = words[1] = 0;
    UNROLL for (int i = 0; i < 8; ++i)
        words[i / 4] |= (WORD_AT(runs, index / 4 * 32 + 4 * i) >> (index % 4 * 2) & 0x03030303) << (i % 4 * 2);
}

INLINE uint gather_plane(global const uchar* run, int index) {
    uint plane = 0;
    UNROLL for (int i = 0; i < 8; ++i) plane |= (WORD_AT(run, 4 * i) >> index & 0x01010101) << i;
    return plane;
}
