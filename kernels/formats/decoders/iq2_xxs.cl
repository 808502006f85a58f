// Word 0's bytes are entries of 8 magnitudes, and word 1 has their signs. Its spare nibble is the scale.
#pragma own quants scale offset split_block
#define GROUP_WORDS 2
#define HEAD_BYTES 0
#define BLOCK_GROUPS 8
#define BLOCK_BYTES 66
#define QUANT_BITS 7
#define QUANT_ZERO 64
#define SCALE_PARTS 1
#define HAS_OFFSET 0
#define ENTRY_VALUES 8
#codebook iq2_xxs
#include "formats/codebook.cl"

INLINE Word quants(const Group* group, int i) { return signed_quants(group, with_parities(group->words[1]), i); }
INLINE Real scale(const Group* group, int part) { return odd_scale(group, group->words[1] >> 28, 0.125f); }
INLINE Real offset(const Group* group, int part) { return 0; }

INLINE void split_block(global const uchar* block, int index, Group* group) {
    group->shared = SHORT_AT(block, 0);
    group->words[0] = WORD_AT(block, 2 + 8 * index);
    group->words[1] = signs_of_sevens(WORD_AT(block, 6 + 8 * index));
}
