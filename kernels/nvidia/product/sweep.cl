// The loop of a product that only waits for its weights. A group takes SPLIT_TILES tiles of each of a run of pairs, cut
// into batches of BATCH_TILES tiles, and each warp an equal run of those batches. A warp always has one batch on its
// way from memory, and asks for the first before x is there, unless it has yet to learn its expert.
//
// A product calls begin_sweep, waits for x and puts it in local memory, and calls finish_sweep after a barrier. The
// including file gives the types Sums (a lane's) and Shared (with `sums`, and any `codebook`), and these functions:
//   multiply(sums, cells, shared, tile)   adds the products with one tile, counted from the group's first
//   keep_sums(shared, slot, sums)         leaves a warp's sums for one pair in shared->sums[slot]
#pragma own Sweep slabs_at begin_sweep finish_sweep

#define BATCHES CEIL_DIV(SPLIT_TILES, BATCH_TILES)
#define SHARE CEIL_DIV(GROUP_PAIRS * BATCHES, WARPS)

// The slots that hold the sums of the group's pair p. A warp uses slot warp + p, which no other warp and pair give.
#define FOR_EACH_SLOT(p)                                                                                  \
    UNROLL for (uint n = 0, slot = (p) + (p) * BATCHES / SHARE; n < CEIL_DIV(BATCHES - 1, SHARE) + 1; ++n, ++slot) \
        if ((slot - (p)) * SHARE < ((p) + 1) * BATCHES)
#define HAS_TILE(tile)                                               \
    ((SPLIT_TILES % BATCH_TILES == 0 && TILES % SPLIT_TILES == 0) || \
     (tile) < min((uint)SPLIT_TILES, TILES - own->first_tile))

// A warp's batches from `begin` to `end`, and the one that is on its way.
typedef struct {
    uint first_pair, first_tile, begin, end;
    int expert;
    Slabs slabs;
    Cells cells[BATCH_TILES];
} Sweep;

INLINE Slabs slabs_at(const Args* a, int expert, int pair_number) {
    Pair pair = locate_pair(a, pair_number);
    move_to_expert(a, &pair, expert);
    return slabs_of(&pair);
}

INLINE void begin_sweep(Sweep* own, const Args* a, local Shared* shared, int first_token, uint first_pair, uint pairs,
                        uint first_tile) {
    if (ROUTED) AWAIT_INPUTS();
    const uint begin = WARP * SHARE;
    // Registers that some path leaves unset would count as live through all links of a persistent kernel.
    *own = (Sweep){first_pair, first_tile, begin, min(begin + SHARE, pairs * BATCHES), expert_at(a, first_token)};
    own->slabs = slabs_at(a, own->expert, first_pair + begin / BATCHES);
    if (begin < own->end)
        UNROLL for (uint i = 0, tile = begin % BATCHES * BATCH_TILES; i < BATCH_TILES; ++i, ++tile)
            if (HAS_TILE(tile)) load_cells(&own->cells[i], &own->slabs, first_tile + tile);
#if defined(GAIN_TYPE) && !HOLDS_GAIN
    if (ITEM < CEIL_DIV(COLUMNS, 32)) prefetch_to_l2(a->gain + ITEM * 32 * BYTES_OF(GAIN_TYPE));
#endif
#if CODEBOOK_BYTES
    for (int i = ITEM; i < CODEBOOK_BYTES / 16; i += GROUP_SIZE)
        shared->codebook[i] = ((global const uint4*)own->slabs.codebook)[i];
#endif
}

INLINE void finish_sweep(Sweep* own, const Args* a, local Shared* shared) {
    Sums sums = 0;
#pragma unroll 1
    for (uint batch = own->begin; batch < own->end; ++batch) {
        const uint next = batch + 1, tile = batch % BATCHES * BATCH_TILES, next_tile = next % BATCHES * BATCH_TILES;
        const bool goes_on = SHARE > 1 && next < own->end;
        if (next_tile == 0) own->slabs = slabs_at(a, own->expert, own->first_pair + next / BATCHES);
        UNROLL for (uint i = 0; i < BATCH_TILES; ++i) {
            UNROLL for (int band = 0; band < 2; ++band)
                USE_CODEBOOK(own->cells[i].band[band], (local uchar*)shared->codebook);
            if (HAS_TILE(tile + i)) sums = multiply(sums, &own->cells[i], shared, tile + i);
            if (goes_on && HAS_TILE(next_tile + i))
                load_cells(&own->cells[i], &own->slabs, own->first_tile + next_tile + i);
        }
        if (next_tile != 0 && goes_on) continue;
        keep_sums(shared, WARP + batch / BATCHES, sums);
        sums = 0;
        if (!goes_on) break;
    }
    barrier(CLK_LOCAL_MEM_FENCE);
}
