// Word 0's bytes are entries of 8 magnitudes, and word 1 has their signs. The head has two more bits of each entry,
// and then a nibble for each half's scale.
#pragma own quants scale offset split_block
#define GROUP_WORDS 2
#define BLOCK_GROUPS 8
#define BLOCK_BYTES 82
#define QUANT_BITS 7
#define QUANT_ZERO 64
#define SCALE_PARTS 2
#define HAS_OFFSET 0
#define ENTRY_VALUES 8
#define HIGH_BITS(group) HEAD_OF(group)
#define HIGH_PLACE(k) (2 * (k))
#codebook iq2_s
#include "formats/codebook.cl"

INLINE Word quants(const Group* group, int i) { return signed_quants(group, group->words[1], i); }
INLINE Real scale(const Group* group, int part) {
    return odd_scale(group, HEAD_OF(group) >> (8 + 4 * part) & 15u, 0.125f);
}
INLINE Real offset(const Group* group, int part) { return 0; }

INLINE void split_block(global const uchar* block, int index, Group* group) {
    group->shared = SHORT_AT(block, 0);
    group->head = (ushort)(block[66 + index] | block[74 + index] << 8);
    group->words[0] = WORD_AT(block, 2 + 4 * index);
    group->words[1] = signs_of_bytes(block + 34 + 4 * index);
}
