// Bit pairs. Each byte of the head has a half's scale and minimum, a nibble each, and the shared word's halves are
// their f16 units.
#pragma own quants scale offset split_block
#define GROUP_WORDS 2
#define BLOCK_GROUPS 8
#define BLOCK_BYTES 84
#define QUANT_BITS 2
#define QUANT_ZERO 0
#define SCALE_PARTS 2
#define HAS_OFFSET 1
#include "formats/k_blocks.cl"

INLINE Word quants(const Group* group, int i) { return bit_pairs(group, i); }
INLINE Real scale(const Group* group, int part) {
    return LOW_HALF(group->shared) * SMALL_REAL(HEAD_OF(group) >> 8 * part & 15u);
}
INLINE Real offset(const Group* group, int part) {
    return -LOW_HALF(group->shared >> 16) * SMALL_REAL(HEAD_OF(group) >> (8 * part + 4) & 15u);
}

// The same in integers, for kernels that can apply both halves' at once.
#define HALF_SCALES(group) (HEAD_OF(group) & 0x0f0fu)
#define HALF_MINIMUMS(group) (HEAD_OF(group) >> 4 & 0x0f0fu)
#define SCALE_UNIT(group) LOW_HALF((group)->shared)
#define MINIMUM_UNIT(group) LOW_HALF((group)->shared >> 16)

INLINE void split_block(global const uchar* block, int index, Group* group) {
    group->shared = WORD_AT(block, 80);
    group->head = SHORT_AT(block, 2 * index);
    gather_pairs(block + 16, index, group->words);
}
