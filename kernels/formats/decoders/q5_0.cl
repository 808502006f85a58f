// Nibbles, and in word 4 the fifth bits. The head is an f16 scale.
#pragma own quants scale offset split_block
#define GROUP_WORDS 5
#define BLOCK_GROUPS 1
#define BLOCK_BYTES 22
#define QUANT_BITS 5
#define QUANT_ZERO 16
#define SCALE_PARTS 1
#define HAS_OFFSET 0
#include "formats/group.cl"

INLINE Word quants(const Group* group, int i) { return nibbles(group, i) | plane_bits(group->words[4], i, 4); }
INLINE Real scale(const Group* group, int part) { return HALF_TO_REAL(group->head); }
INLINE Real offset(const Group* group, int part) { return 0; }

INLINE void split_block(global const uchar* block, int index, Group* group) {
    group->head = SHORT_AT(block, 0);
    group->words[4] = plane_of_bits(WORD_AT(block, 2));
    copy_nibbles(block + 6, group);
}
