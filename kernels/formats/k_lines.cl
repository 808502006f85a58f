// What q4_k and q5_k share. The head's bytes are a scale and a minimum, and the shared word's halves are their f16
// units.
#pragma own scale offset split_line
#define HAS_K_LINES 1
#include "formats/k_blocks.cl"

INLINE Real scale(const Group* group, int part) { return LOW_HALF(group->shared) * SMALL_REAL(HEAD_OF(group) & 255u); }
INLINE Real offset(const Group* group, int part) {
    return -LOW_HALF(group->shared >> 16) * SMALL_REAL(HEAD_OF(group) >> 8);
}

INLINE void split_line(global const uchar* block, int index, Group* group) {
    group->shared = WORD_AT(block, 0);
    const uint first = block[4 + index % 4], second = block[8 + index % 4], third = block[12 + index % 4];
    const uint multiple = index < 4 ? first & 63 : (third & 15) | first >> 6 << 4;
    const uint minimum = index < 4 ? second & 63 : third >> 4 | second >> 6 << 4;
    group->head = (ushort)(multiple | minimum << 8);
}
