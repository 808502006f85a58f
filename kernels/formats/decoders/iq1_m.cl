// The word's bytes are entries of 8 ternary digits. A nibble of the head has three more bits of each, and one that
// says which way its values are nudged. The tail has three bits for each half's scale.
#pragma own quants scale offset split_block
#define GROUP_WORDS 1
#define TAIL_BYTES 1
#define BLOCK_GROUPS 8
#define BLOCK_BYTES 56
#define QUANT_BITS 5
#define QUANT_ZERO 9
#define SCALE_PARTS 2
#define HAS_OFFSET 0
#define ENTRY_VALUES 8
#define HIGH_BITS(group) HEAD_OF(group)
#define HIGH_PLACE(k) (4 * (k))
#codebook iq1_s
#include "formats/codebook.cl"

INLINE Word quants(const Group* group, int i) {
    return nudged_quants(group, HEAD_OF(group) >> (i / 2 * 4 + 3) & 1u, i);
}
INLINE Real scale(const Group* group, int part) { return odd_scale(group, group->tail >> 3 * part & 7u, 0.125f); }
INLINE Real offset(const Group* group, int part) { return 0; }

INLINE void split_block(global const uchar* block, int index, Group* group) {
    group->words[0] = WORD_AT(block, 4 * index);
    group->head = SHORT_AT(block, 32 + 2 * index);
    group->tail = SHORT_AT(block, 48 + index / 2 * 2) >> (index % 2 * 6) & 63;
    // The unit lies a nibble at a time above the scales.
    uint unit = 0;
    UNROLL for (int i = 0; i < 4; ++i) unit |= block[49 + 2 * i] >> 4 << 4 * i;
    group->shared = unit;
}
