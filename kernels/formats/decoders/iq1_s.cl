// The word's bytes are entries of 8 ternary digits. The head has three more bits of each, three of the scale, and
// one that says which way all the values are nudged.
#pragma own quants scale offset split_block
#define GROUP_WORDS 1
#define BLOCK_GROUPS 8
#define BLOCK_BYTES 50
#define QUANT_BITS 5
#define QUANT_ZERO 9
#define SCALE_PARTS 1
#define HAS_OFFSET 0
#define ENTRY_VALUES 8
#define HIGH_BITS(group) HEAD_OF(group)
#define HIGH_PLACE(k) (3 * (k))
#codebook iq1_s
#include "formats/codebook.cl"

INLINE Word quants(const Group* group, int i) { return nudged_quants(group, HEAD_OF(group) >> 15, i); }
INLINE Real scale(const Group* group, int part) { return odd_scale(group, HEAD_OF(group) >> 12 & 7u, 0.125f); }
INLINE Real offset(const Group* group, int part) { return 0; }

INLINE void split_block(global const uchar* block, int index, Group* group) {
    group->shared = SHORT_AT(block, 0);
    group->words[0] = WORD_AT(block, 2 + 4 * index);
    group->head = SHORT_AT(block, 34 + 2 * index);
}
