// Word 0's bytes are entries of 8 magnitudes, and word 1 has their signs. Its spare nibble has the entries' ninth
// bits. The tail's nibbles are the halves' scales.
#pragma own quants scale offset split_block
#define GROUP_WORDS 2
#define HEAD_BYTES 0
#define TAIL_BYTES 1
#define BLOCK_GROUPS 8
#define BLOCK_BYTES 74
#define QUANT_BITS 7
#define QUANT_ZERO 64
#define SCALE_PARTS 2
#define HAS_OFFSET 0
#define ENTRY_VALUES 8
#define HIGH_BITS(group) (group)->words[1]
#define HIGH_PLACE(k) (28 + (k))
#codebook iq2_xs
#include "formats/codebook.cl"

INLINE Word quants(const Group* group, int i) { return signed_quants(group, with_parities(group->words[1]), i); }
INLINE Real scale(const Group* group, int part) { return odd_scale(group, group->tail >> 4 * part & 15u, 0.125f); }
INLINE Real offset(const Group* group, int part) { return 0; }

INLINE void split_block(global const uchar* block, int index, Group* group) {
    uint entries = 0, signs = 0;
    UNROLL for (int j = 0; j < 4; ++j) {
        const uint code = SHORT_AT(block, 2 + 8 * index + 2 * j);
        entries |= (code & 255) << 8 * j;
        signs |= (signs_of_eight(code >> 9) | (code & 256) << 20) << j;
    }
    group->words[0] = entries, group->words[1] = signs;
    group->shared = SHORT_AT(block, 0);
    group->tail = block[66 + index];
}
