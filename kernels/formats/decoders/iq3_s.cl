// The bytes of words 0 and 1 are entries of 4 magnitudes, and word 2 has their signs. The head's bytes are the
// entries' ninth bits and the scale.
#pragma own quants scale offset split_block
#define GROUP_WORDS 3
#define BLOCK_GROUPS 8
#define BLOCK_BYTES 110
#define QUANT_BITS 5
#define QUANT_ZERO 16
#define SCALE_PARTS 1
#define HAS_OFFSET 0
#define ENTRY_VALUES 4
#define HIGH_BITS(group) HEAD_OF(group)
#define HIGH_PLACE(k) (k)
#codebook iq3_s
#include "formats/codebook.cl"

INLINE Word quants(const Group* group, int i) { return signed_quants(group, group->words[2], i); }
INLINE Real scale(const Group* group, int part) { return odd_scale(group, HEAD_OF(group) >> 8, 1); }
INLINE Real offset(const Group* group, int part) { return 0; }

INLINE void split_block(global const uchar* block, int index, Group* group) {
    group->shared = SHORT_AT(block, 0);
    group->head = (ushort)(block[66 + index] | (block[106 + index / 2] >> (index % 2 * 4) & 15) << 8);
    UNROLL for (int i = 0; i < 2; ++i) group->words[i] = WORD_AT(block, 2 + 8 * index + 4 * i);
    group->words[2] = signs_of_bytes(block + 74 + 4 * index);
}
