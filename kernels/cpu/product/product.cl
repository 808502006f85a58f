// What the products on a CPU share. Weights lie in tiles of LANES rows by 32 columns, so a lane is a row, a band is
// one slab, and no sum ever crosses lanes. The including file brings vectors.cl and the format first.
//
// ARITHMETIC_FILE says how 32 columns are multiplied:
//   Block              one token's activations, in BLOCK_SPACE
//   make_block         makes one from Values and their `peak_of`, leaves in them what it lacks, and measures that loss
//   HAS_RESTS          whether some need a second Block for it, which `pick_rests` then lists
//   Weights, unpack    one band's weights, in WEIGHT_SPACE
//   accumulate         in int8, adds the products of BANDS Weights and up to TILE_TOKENS tokens' Blocks to their sums
#pragma own Values Rest Rests rests_of slab_of unpack_tile

typedef union {
    Real vectors[32 / LANES];
    float16 halves[2];
} Values;

// A loop to `tokens` itself would not be unrolled whole, though each call gives a constant.
#define FOR_EACH_TOKEN(token) UNROLL for (int token = 0; token < TILE_TOKENS; ++token) if (token < tokens)
#define FOR_EACH_SUM(token, band) FOR_EACH_TOKEN(token) UNROLL for (int band = 0; band < BANDS; ++band)
#include ARITHMETIC_FILE

#define ROW_BLOCKS CEIL_DIV((uint)a->columns, 32)
// The mean distance between tiles, which is near enough for a prefetch.
#define TILE_STEP (STRIPE_BYTES / STRIPE_TILES)

#ifdef PANEL_BLOCKS
// A second Block, with its token in the tile and its block in the panel.
typedef struct {
    ushort token, block;
    Block values;
} Rest;

// Those of one tile of tokens in one panel of columns. They lie side by side, so that a prefetch can bring them.
typedef struct {
    int count;
    Rest list[TILE_TOKENS * PANEL_BLOCKS];
} Rests;

// A row that is shorter than a panel has room only for its own.
#define RESTS_BYTES (sizeof(int) + TILE_TOKENS * min(ROW_BLOCKS, (uint)PANEL_BLOCKS) * sizeof(Rest))

INLINE global Rests* rests_of(const Args* a, long tile, uint block) {
    const long number = block / PANEL_BLOCKS * CEIL_DIV((long)a->tokens, TILE_TOKENS) + tile;
    return (global Rests*)(a->rests + number * RESTS_BYTES);
}
#endif

// The slab that holds `row`, or the last if that is past the end.
INLINE global const uchar* slab_of(const Args* a, global const uchar* matrix, int row, int rows) {
    return matrix + (uint)min(row, rows - 1) / LANES * SLAB_BYTES(a->columns);
}

INLINE void unpack_tile(WEIGHT_SPACE Weights* weights, global const uchar* slab, uint tile) {
    const Group group = load_cell(slab, tile, 0);
    unpack(weights, &group);
}
