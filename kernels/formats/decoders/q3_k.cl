// Bit pairs, and in word 2 the third bits. The head's bytes are the halves' scales plus 32, and the shared word is
// their f16 unit.
#pragma own quants scale offset split_block
#define GROUP_WORDS 3
#define BLOCK_GROUPS 8
#define BLOCK_BYTES 110
#define QUANT_BITS 3
#define QUANT_ZERO 4
#define SCALE_PARTS 2
#define HAS_OFFSET 0
#include "formats/k_blocks.cl"

INLINE Word quants(const Group* group, int i) { return bit_pairs(group, i) | plane_bits(group->words[2], i, 2); }
INLINE Real scale(const Group* group, int part) {
    return LOW_HALF(group->shared) * SMALL_REAL((HEAD_OF(group) >> 8 * part & 63u) - 32u);
}
INLINE Real offset(const Group* group, int part) { return 0; }

INLINE void split_block(global const uchar* block, int index, Group* group) {
    group->shared = SHORT_AT(block, 108);
    const uint low = SHORT_AT(block, 96 + index % 4 * 2) >> (index / 4 * 4);
    const uint high = SHORT_AT(block, 104 + index % 2 * 2) >> (index / 2 * 2);
    group->head = (ushort)((low & 0x0f0f) | (high & 0x0303) << 4);
    gather_pairs(block + 32, index, group->words);
    group->words[2] = gather_plane(block, index);
}
