// Nibbles that choose among uneven levels. The tail is a scale plus 32, and the shared word is its f16 unit.
#pragma own quants scale offset split_block
#define GROUP_WORDS 4
#define HEAD_BYTES 0
#define TAIL_BYTES 1
#define BLOCK_GROUPS 8
#define BLOCK_BYTES 136
#define QUANT_BITS 8
#define QUANT_ZERO 128
#define SCALE_PARTS 1
#define HAS_OFFSET 0
#include "formats/iq4_levels.cl"
#include "formats/levels.cl"

INLINE Word quants(const Group* group, int i) { return levels(group, i); }
INLINE Real scale(const Group* group, int part) { return LOW_HALF(group->shared) * SMALL_REAL(group->tail - 32u); }
INLINE Real offset(const Group* group, int part) { return 0; }

INLINE void split_block(global const uchar* block, int index, Group* group) {
    group->shared = SHORT_AT(block, 0);
    group->tail = (block[4 + index / 2] >> (index % 2 * 4) & 15) | (SHORT_AT(block, 2) >> (2 * index) & 3) << 4;
    copy_nibbles(block + 8 + 16 * index, group);
}
