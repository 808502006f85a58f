// Nibbles, and in word 4 the fifth bits, with the scale and minimum of k_lines.cl.
#pragma own quants split_block
#define GROUP_WORDS 5
#define BLOCK_GROUPS 8
#define BLOCK_BYTES 176
#define QUANT_BITS 5
#define QUANT_ZERO 0
#define SCALE_PARTS 1
#define HAS_OFFSET 1
#include "formats/k_lines.cl"

INLINE Word quants(const Group* group, int i) { return nibbles(group, i) | plane_bits(group->words[4], i, 4); }

INLINE void split_block(global const uchar* block, int index, Group* group) {
    split_line(block, index, group);
    gather_nibbles(block + 48 + index / 2 * 32, index % 2 * 4, group);
    group->words[4] = gather_plane(block + 16, index);
}
