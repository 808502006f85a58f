// Nibbles, with the scale and minimum of k_lines.cl.
#pragma own quants split_block
#define GROUP_WORDS 4
#define BLOCK_GROUPS 8
#define BLOCK_BYTES 144
#define QUANT_BITS 4
#define QUANT_ZERO 0
#define SCALE_PARTS 1
#define HAS_OFFSET 1
#include "formats/k_lines.cl"

INLINE Word quants(const Group* group, int i) { return nibbles(group, i); }

INLINE void split_block(global const uchar* block, int index, Group* group) {
    split_line(block, index, group);
    gather_nibbles(block + 16 + index / 2 * 32, index % 2 * 4, group);
}
