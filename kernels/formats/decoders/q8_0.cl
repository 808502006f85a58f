// Bytes, with an f16 scale as the head.
#pragma own quants scale offset split_block
#define GROUP_WORDS 8
#define BLOCK_GROUPS 1
#define BLOCK_BYTES 34
#define QUANT_BITS 8
#define QUANT_ZERO 128
#define SCALE_PARTS 1
#define HAS_OFFSET 0
#include "formats/group.cl"

INLINE Word quants(const Group* group, int i) { return group->words[i]; }
INLINE Real scale(const Group* group, int part) { return HALF_TO_REAL(group->head); }
INLINE Real offset(const Group* group, int part) { return 0; }

INLINE void split_block(global const uchar* block, int index, Group* group) {
    group->head = SHORT_AT(block, 0);
    UNROLL for (int i = 0; i < 8; ++i) group->words[i] = WORD_AT(block, 2 + 4 * i) ^ 0x80808080u;
}
