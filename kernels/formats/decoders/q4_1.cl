// Nibbles, and in word 4 an f16 scale and an f16 offset.
#pragma own quants scale offset split_block
#define GROUP_WORDS 5
#define HEAD_BYTES 0
#define BLOCK_GROUPS 1
#define BLOCK_BYTES 20
#define QUANT_BITS 4
#define QUANT_ZERO 0
#define SCALE_PARTS 1
#define HAS_OFFSET 1
#include "formats/group.cl"

INLINE Word quants(const Group* group, int i) { return nibbles(group, i); }
INLINE Real scale(const Group* group, int part) { return LOW_HALF(group->words[4]); }
INLINE Real offset(const Group* group, int part) { return LOW_HALF(group->words[4] >> 16); }

INLINE void split_block(global const uchar* block, int index, Group* group) {
    group->words[4] = WORD_AT(block, 0);
    copy_nibbles(block + 4, group);
}
