// Nibbles, and in words 4 and 5 the high bit pairs of each half. The head's bytes are the halves' signed scales, and
// the shared word is their f16 unit.
#pragma own quants scale offset split_block
#define GROUP_WORDS 6
#define BLOCK_GROUPS 8
#define BLOCK_BYTES 210
#define QUANT_BITS 6
#define QUANT_ZERO 32
#define SCALE_PARTS 2
#define HAS_OFFSET 0
#include "formats/k_blocks.cl"

INLINE Word quants(const Group* group, int i) {
    const Word pairs = group->words[4 + i / 4];
    return nibbles(group, i) | ((i % 4 == 3 ? pairs >> 2 : pairs << (4 - i % 4 * 2)) & 0x30303030u);
}
INLINE Real scale(const Group* group, int part) {
    const Integer on_top = JOIN(as_int, LANES)(HEAD_OF(group) << (24 - 8 * part));
    return LOW_HALF(group->shared) * TO_REAL(on_top >> 24);
}
INLINE Real offset(const Group* group, int part) { return 0; }

INLINE void split_block(global const uchar* block, int index, Group* group) {
    group->shared = SHORT_AT(block, 208);
    group->head = SHORT_AT(block, 192 + 2 * index);
    gather_nibbles(block + index / 4 * 64 + index % 2 * 32, index % 4 / 2 * 4, group);
    gather_pairs(block + 128, index, group->words + 4);
}
