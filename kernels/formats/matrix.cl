// Reads the groups of a matrix of any format, in any layout. runtime/src/formats/tiling.hpp describes the tiled ones.
#pragma own load_cell load_group decode4
#include FORMAT_FILE
#include "formats/swizzle.cl"

#if TILE_ROWS
#define CELLS (TILE_ROWS * TILE_GROUPS)
#define HEADS_AT (GROUP_WORDS * 4 * CELLS)
#define TAILS_AT (HEADS_AT + HEAD_BYTES * CELLS)
#define TILE_BYTES (TAILS_AT + TAIL_BYTES * CELLS)
#define STRIPE_TILES (BLOCK_GROUPS > TILE_GROUPS ? BLOCK_GROUPS / TILE_GROUPS : 1)
#define SHARED_AT (STRIPE_TILES * TILE_BYTES)
#define STRIPE_BYTES (SHARED_AT + (HAS_SHARED ? 4 * TILE_ROWS : 0))
#define SLAB_BYTES(columns) (CEIL_DIV((long)(columns), 32 * TILE_GROUPS * STRIPE_TILES) * STRIPE_BYTES)

// How a field is read. A kernel may want a load that passes the cache by.
#ifndef FETCH
#define FETCH(type, address) (*(global const type*)(address))
#endif
#if LANES > 1
#define FETCH_TAIL(tails, cell) CONVERT(uint, LANES, JOIN(vload, LANES)(0, (tails) + (cell)))
#elif !defined(FETCH_TAIL)
#define FETCH_TAIL(tails, cell) (FETCH(Short, (tails) + (cell) / 2 * 2) >> (cell) % 2 * 8 & 255)
#endif
// A kernel may read slabs from local memory, or from an image, which it passes to `load_cell` before the slab.
#ifdef SlabPlace
#define HAS_OWN_SLABS 1
#else
#define SlabPlace global const uchar*
#define SLAB_SOURCE
#endif

// One cell of tile `tile` of a slab. With LANES, it is that many cells of neighbouring rows.
INLINE Group load_cell(SLAB_SOURCE SlabPlace slab, uint tile, uint cell) {
    SlabPlace stripe = slab + tile / STRIPE_TILES * (size_t)STRIPE_BYTES;
    SlabPlace start = stripe + tile % STRIPE_TILES * TILE_BYTES;
    Group group;
#if SWIZZLED
    UNROLL for (int i = 0; i < 4; ++i)
        vstore4(FETCH(uint4, start + swizzled_piece(cell / 2, cell % 2 * 4 + i)), i, group.words);
#elif RUN_WORDS == 1
    UNROLL for (int i = 0; i < GROUP_WORDS; ++i) group.words[i] = FETCH(Word, start + (i * CELLS + cell) * 4);
#else
    UNROLL for (int i = 0; i + 4 <= GROUP_WORDS; i += 4) {
        const uint4 run = FETCH(uint4, start + i * 4 * CELLS + cell * 16);
        group.words[i] = run.x, group.words[i + 1] = run.y, group.words[i + 2] = run.z, group.words[i + 3] = run.w;
    }
#if GROUP_WORDS % 4 >= 2
    const uint2 rest = FETCH(uint2, start + GROUP_WORDS / 4 * 16 * CELLS + cell * 8);
    group.words[GROUP_WORDS / 4 * 4] = rest.x, group.words[GROUP_WORDS / 4 * 4 + 1] = rest.y;
#endif
#if GROUP_WORDS % 2
    group.words[GROUP_WORDS - 1] = FETCH(Word, start + ((GROUP_WORDS - 1) * CELLS + cell) * 4);
#endif
#endif
#if HEAD_BYTES
    group.head = FETCH(Short, start + HEADS_AT + cell * 2);
#endif
#if TAIL_BYTES
    group.tail = FETCH_TAIL(start + TAILS_AT, cell);
#endif
#if HAS_SHARED
    group.shared = FETCH(Word, stripe + SHARED_AT + cell / TILE_GROUPS * 4);
#endif
    return group;
}
#endif

#if LANES == 1 && !HAS_OWN_SLABS
// Group `index` of a row. Values past the last column are zero.
INLINE Group load_group(global const uchar* matrix, long row, uint index, long columns) {
#if TILE_ROWS
    return load_cell(matrix + (ulong)row / TILE_ROWS * SLAB_BYTES(columns), index / TILE_GROUPS,
                     (uint)row % TILE_ROWS * TILE_GROUPS + index % TILE_GROUPS);
#elif defined(BLOCK_BYTES)
    Group group;
    const long block = row * (columns / (32 * BLOCK_GROUPS)) + index / BLOCK_GROUPS;
    split_block(matrix + block * BLOCK_BYTES, index % BLOCK_GROUPS, &group);
    return group;
#else
    Group group;
    global const uchar* start = matrix + (row * columns + index * 32L) * VALUE_BYTES;
    const int bytes = min(32L, columns - index * 32L) * VALUE_BYTES;
#if ALIGNED_ROWS
    UNROLL for (int i = 0; i < GROUP_WORDS; i += 4) {
        const uint4 run = 4 * i < bytes ? *(global const uint4*)(start + 4 * i) : 0;
        group.words[i] = run.x, group.words[i + 1] = run.y, group.words[i + 2] = run.z, group.words[i + 3] = run.w;
    }
#else
    UNROLL for (int i = 0; i < GROUP_WORDS; ++i) {
        const uint low = 4 * i < bytes ? SHORT_AT(start, 4 * i) : 0,
                   high = 4 * i + 2 < bytes ? SHORT_AT(start, 4 * i + 2) : 0;
        group.words[i] = low | high << 16;
    }
#endif
    return group;
#endif
}
#endif

#if LANES == 1
// Values 4i to 4i + 3 of a group.
INLINE float4 decode4(const Group* group, int i) {
#if QUANT_BITS
    // A byte placed in the float 2^23 adds itself to it, which on most GPUs is faster than a conversion.
    const uint4 bytes = (uint4)(quants(group, i)) >> (uint4)(0, 8, 16, 24) & 255u;
    const float4 scaled = (as_float4(bytes | 0x4b000000u) - (0x1p23f + QUANT_ZERO)) * scale(group, i / 4);
    return HAS_OFFSET ? scaled + offset(group, i / 4) : scaled;
#else
    return (float4)(float_value(group, 4 * i), float_value(group, 4 * i + 1), float_value(group, 4 * i + 2),
                    float_value(group, 4 * i + 3));
#endif
}
#endif
