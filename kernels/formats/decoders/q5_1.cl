// Nibbles, in word 4 the fifth bits, and in word 5 an f16 scale and an f16 offset.
#pragma own quants scale offset split_block
#define GROUP_WORDS 6
#define HEAD_BYTES 0
#define BLOCK_GROUPS 1
#define BLOCK_BYTES 24
#define QUANT_BITS 5
#define QUANT_ZERO 0
#define SCALE_PARTS 1
#define HAS_OFFSET 1
#include "formats/group.cl"

INLINE Word quants(const Group* group, int i) { return nibbles(group, i) | plane_bits(group->words[4], i, 4); }
INLINE Real scale(const Group* group, int part) { return LOW_HALF(group->words[5]); }
INLINE Real offset(const Group* group, int part) { return LOW_HALF(group->words[5] >> 16); }

INLINE void split_block(global const uchar* block, int index, Group* group) {
    group->words[5] = WORD_AT(block, 0);
    group->words[4] = plane_of_bits(WORD_AT(block, 4));
    copy_nibbles(block + 8, group);
}
