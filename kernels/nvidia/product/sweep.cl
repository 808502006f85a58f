// The loop of a product that only waits for its weights. A group takes SPLIT_TILES tiles of each of a run of pairs, cut
// into batches of BATCH_TILES tiles, and each warp an equal run of those batches. A warp always has one batch on its
// way from memory, and asks for the first before x is there, unless it has yet to learn its expert.
// Prefetching further ahead, to L2, only slows it.
//
// The including file gives the types Sums (a lane's) and Shared (with `sums`, and any `codebook`), and these functions:
//   prepare_x(a, shared, token, tile)     puts the group's part of x in local memory, and ends with a barrier
//   multiply(sums, cells, shared, tile)   adds the products with one tile, counted from the group's first
//   keep_sums(shared, slot, sums)         leaves a warp's sums for one pair in shared->sums[slot]
#pragma own slabs_at sweep

#define BATCHES CEIL_DIV(SPLIT_TILES, BATCH_TILES)
#define SHARE CEIL_DIV(GROUP_PAIRS * BATCHES, WARPS)

// The slots that hold the sums of the group's pair p. A warp uses slot warp + p, which no other warp and pair give.
#define FOR_EACH_SLOT(p) \
    for (uint slot = (p) + (p) * BATCHES / SHARE; (slot - (p)) * SHARE < ((p) + 1) * BATCHES; ++slot)

INLINE Slabs slabs_at(const Args* a, int expert, int pair_number) {
    Pair pair = locate_pair(a, pair_number);
    move_to_expert(a, &pair, expert);
    return slabs_of(&pair);
}

INLINE void sweep(const Args* a, local Shared* shared, int first_token, uint first_pair, uint pairs, uint first_tile) {
#define HAS_TILE(tile)                                               \
    ((SPLIT_TILES % BATCH_TILES == 0 && TILES % SPLIT_TILES == 0) || \
     (tile) < min((uint)SPLIT_TILES, TILES - first_tile))
    const uint begin = WARP * SHARE, end = min(begin + SHARE, pairs * BATCHES);
    if (ROUTED) AWAIT_INPUTS();
    const int expert = expert_at(a, first_token);

    // Registers that some path leaves unset would count as live through all links of a persistent kernel.
    Cells cells[BATCH_TILES] = {0};
    Slabs slabs = slabs_at(a, expert, first_pair + begin / BATCHES);
    if (begin < end)
        UNROLL for (uint i = 0, tile = begin % BATCHES * BATCH_TILES; i < BATCH_TILES; ++i, ++tile)
            if (HAS_TILE(tile)) load_cells(&cells[i], &slabs, first_tile + tile);
#ifdef GAIN_TYPE
    if (ITEM < CEIL_DIV(COLUMNS, 32)) prefetch_to_l2(a->gain + ITEM * 32 * BYTES_OF(GAIN_TYPE));
#endif
#if CODEBOOK_BYTES
    for (int i = ITEM; i < CODEBOOK_BYTES / 16; i += GROUP_SIZE)
        shared->codebook[i] = ((global const uint4*)slabs.codebook)[i];
#endif
    if (!ROUTED) AWAIT_INPUTS();
    prepare_x(a, shared, first_token, first_tile);

    Sums sums = 0;
#pragma unroll 1
    for (uint batch = begin; batch < end; ++batch) {
        const uint next = batch + 1, tile = batch % BATCHES * BATCH_TILES, next_tile = next % BATCHES * BATCH_TILES;
        if (next_tile == 0) slabs = slabs_at(a, expert, first_pair + next / BATCHES);
        UNROLL for (uint i = 0; i < BATCH_TILES; ++i) {
            UNROLL for (int band = 0; band < 2; ++band)
                USE_CODEBOOK(cells[i].band[band], (local uchar*)shared->codebook);
            if (HAS_TILE(tile + i)) sums = multiply(sums, &cells[i], shared, tile + i);
            if (next < end && HAS_TILE(next_tile + i)) load_cells(&cells[i], &slabs, first_tile + next_tile + i);
        }
        if (next_tile != 0 && next < end) continue;
        keep_sums(shared, WARP + batch / BATCHES, sums);
        sums = 0;
    }
    barrier(CLK_LOCAL_MEM_FENCE);
}
