// The bytes of words 0 and 1 are entries of 4 magnitudes, and word 2 has their signs. Its spare nibble is the scale.
#pragma own quants scale offset split_block
#define GROUP_WORDS 3
#define HEAD_BYTES 0
#define BLOCK_GROUPS 8
#define BLOCK_BYTES 98
#define QUANT_BITS 7
#define QUANT_ZERO 64
#define SCALE_PARTS 1
#define HAS_OFFSET 0
#define ENTRY_VALUES 4
#codebook iq3_xxs
#include "formats/codebook.cl"

INLINE Word quants(const Group* group, int i) { return signed_quants(group, with_parities(group->words[2]), i); }
INLINE Real scale(const Group* group, int part) { return odd_scale(group, group->words[2] >> 28, 0.25f); }
INLINE Real offset(const Group* group, int part) { return 0; }

INLINE void split_block(global const uchar* block, int index, Group* group) {
    group->shared = SHORT_AT(block, 0);
    UNROLL for (int i = 0; i < 2; ++i) group->words[i] = WORD_AT(block, 2 + 8 * index + 4 * i);
    group->words[2] = signs_of_sevens(WORD_AT(block, 66 + 4 * index));
}
