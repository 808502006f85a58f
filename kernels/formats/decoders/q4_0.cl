// Nibbles, with an f16 scale as the head.
#pragma own quants scale offset split_block
#define GROUP_WORDS 4
#define BLOCK_GROUPS 1
#define BLOCK_BYTES 18
#define QUANT_BITS 4
#define QUANT_ZERO 8
#define SCALE_PARTS 1
#define HAS_OFFSET 0
#include "formats/group.cl"

INLINE Word quants(const Group* group, int i) { return nibbles(group, i); }
INLINE Real scale(const Group* group, int part) { return HALF_TO_REAL(group->head); }
INLINE Real offset(const Group* group, int part) { return 0; }

INLINE void split_block(global const uchar* block, int index, Group* group) {
    group->head = SHORT_AT(block, 0);
    copy_nibbles(block + 2, group);
}
