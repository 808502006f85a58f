// A group is 32 neighbouring values of one row, or with LANES, of each of that many rows.
//
// A block format describes itself with these macros, and then includes this file:
//   GROUP_WORDS   the 32-bit words of a group's small integers
//   HEAD_BYTES    2 (the default) or 0, and TAIL_BYTES 0 (the default) or 1: which shorter fields a group has too
//   BLOCK_GROUPS  the groups of a block, and BLOCK_BYTES its size in GGUF's order
//   QUANT_BITS    the width of an integer, and QUANT_ZERO the one that means zero
//   SCALE_PARTS   2 if each half of a group has its own scale, else 1
//   HAS_OFFSET    whether `offset` can be other than zero
//   HAS_FP4_NIBBLES  1 if its `nibbles` are 4-bit floats, which choose the integers
// Its decoder gives value = scale(part) * (integer - QUANT_ZERO) + offset(part), with
//   quants(group, i)  the unsigned integers 4i to 4i + 3, a byte each
//   split_block(block, index, group)  one group of a block in GGUF's order, as runtime/src/formats makes it
// A format of floats has a QUANT_BITS of 0, and float_value(group, i) in place of the integers and scales.
// A group of zero bytes must decode to zeros, since that is what pads a tile.
//
// A format with a codebook reads it from constant memory, which suits a CPU. GPUs are slow at that when their items
// want different entries, so a tiled weight also has it in the CODEBOOK_BYTES before its first slab. To use that one,
// or a copy, a kernel defines CODEBOOK_SPACE as global or local, and calls USE_CODEBOOK on each group that it decodes.
#pragma own Group half_to_real nibbles bit_pairs plane_bits copy_nibbles swap_bits spread_bits plane_of_bits

#ifndef HEAD_BYTES
#define HEAD_BYTES (QUANT_BITS ? 2 : 0)
#endif
#ifndef TAIL_BYTES
#define TAIL_BYTES 0
#endif
// Two smaller blocks may lie in a row of one tile, so those keep everything in their groups.
#define HAS_SHARED (BLOCK_GROUPS >= 4)
#ifndef CODEBOOK_BYTES
#define CODEBOOK_BYTES 0
#endif

typedef struct {
    Word words[GROUP_WORDS];
    Short head;
    Word tail, shared;
#if CODEBOOK_BYTES && defined(CODEBOOK_SPACE)
    CODEBOOK_SPACE const uchar* codebook;
#define USE_CODEBOOK(group, address) ((group).codebook = (address))
#else
#define USE_CODEBOOK(group, address) ((void)0)
#endif
} Group;

#ifndef HALF_TO_REAL
INLINE Real half_to_real(Short bits) { return JOIN(vload_half, LANES)(0, (const half*)&bits); }
#define HALF_TO_REAL half_to_real
#endif

#define LOW_HALF(word) HALF_TO_REAL(CONVERT(ushort, LANES, word))
#define HEAD_OF(group) CONVERT(uint, LANES, (group)->head)
// A word that holds a small signed number. Few devices convert unsigned ones as quickly.
#define SMALL_REAL(word) TO_REAL(JOIN(as_int, LANES)(word))
// The bits under `mask << from`, moved to `mask << to`.
#define MOVE_BITS(word, from, to, mask) \
    (((from) > (to) ? (word) >> (((from) - (to)) & 31) : (word) << (((to) - (from)) & 31)) & (mask) << (to))

// The first four words hold integer i in the low nibble of byte i, and integer i + 16 in the high one.
INLINE Word nibbles(const Group* group, int i) { return group->words[i % 4] >> (i / 4 * 4) & 0x0f0f0f0fu; }
// The first two words hold 16 integers each, with integer 4i + b in pair i of byte b.
INLINE Word bit_pairs(const Group* group, int i) { return group->words[i / 4] >> (i % 4 * 2) & 0x03030303u; }
// A plane has one more bit of integer 4i + b, in bit i of byte b. This moves four of them to their `place`.
INLINE Word plane_bits(Word plane, int i, int place) { return MOVE_BITS(plane, i, place, 0x01010101u); }

// Blocks in GGUF's order are aligned to two bytes only.
#define SHORT_AT(bytes, at) (*(global const ushort*)((bytes) + (at)))
#define WORD_AT(bytes, at) (SHORT_AT(bytes, at) | (uint)SHORT_AT(bytes, (at) + 2) << 16)

INLINE void copy_nibbles(global const uchar* bytes, Group* group) {
    UNROLL for (int i = 0; i < 4; ++i) group->words[i] = WORD_AT(bytes, 4 * i);
}

// Exchanges the bits under `mask` with those that are `distance` above them.
INLINE uint swap_bits(uint word, uint mask, int distance) {
    const uint different = (word ^ word >> distance) & mask;
    return word ^ different ^ different << distance;
}

// Puts each of the low four bits in a byte of its own.
INLINE uint spread_bits(uint bits) { return (bits & 15) * 0x00204081 & 0x01010101; }
INLINE uint plane_of_bits(uint bits) {
    uint plane = 0;
    UNROLL for (int i = 0; i < 8; ++i) plane |= spread_bits(bits >> 4 * i) << i;
    return plane;
}
