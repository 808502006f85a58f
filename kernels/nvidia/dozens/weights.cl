// Each warp copies its own pair of bands to a ring of STAGES places for STAGE_TILES tiles each, in the
// background, and so waits for no other.
#pragma own source_of copy_band fill_stage read_cells

#define STAGE_OF(stage) ((local const uchar*)shared->room.rings.weights[share->warp][stage])

// Where a lane finds its pieces of a band.
INLINE global const uchar* source_of(const Args* a, const Pair* pair, int band, uint lane) {
    const uint row = readable_row(pair, band, 0);
    return pair->matrix[band] + row / TILE_ROWS * SLAB_BYTES(COLUMNS) +
           (SWIZZLED ? swizzled_piece(row % 64 / 8 * 8 + lane / 4, lane % 4) : 16 * lane);
}

#if SWIZZLED
// The four lanes of a row fetch one group after the other. Piece p of cell c goes to place c ^ p among the pieces p,
// so that neither writes nor reads meet in a bank.
INLINE void copy_band(const Args* a, const Share* share, uint to, global const uchar* from, uint tile) {
    UNROLL for (int g = 0; g < 4; ++g) {
        // The layout's own tiles have 64 columns.
        const bool is_inside = g < 2 || 128 * tile + 64 < COLUMNS;
        copy_async(to + share->lane % 4 * 512 + (share->lane ^ g) * 16,
                   from + tile * (2 * TILE_BYTES) + (is_inside ? g / 2 * TILE_BYTES + g % 2 * 512 : 0), is_inside);
    }
}
#else
INLINE void copy_band(const Args* a, const Share* share, uint to, global const uchar* from, uint tile) {
    // The last stage of a share may have only its first stripe.
    const uint bytes = STAGE_TILES > STRIPE_TILES && tile + 1 == share->end ? STRIPE_BYTES : BAND_BYTES;
    UNROLL for (uint at = 0; at < BAND_BYTES; at += 512)
        copy_async_if(at + 512 <= STRIPE_BYTES || at + 16 * share->lane < bytes, to + at + 16 * share->lane,
                      from + tile / STRIPE_TILES * STRIPE_BYTES + at);
}
#endif

// Asks for the tiles from `tile` on, if the share has any.
INLINE void fill_stage(const Args* a, local Shared* shared, const Share* share, uint stage, uint tile) {
    if (tile < share->end)
        UNROLL for (int band = 0; band < 2; ++band)
            copy_band(a, share, SHARED_ADDRESS(STAGE_OF(stage)) + band * BAND_BYTES, share->sources[band], tile);
    commit_copies();
}

INLINE void read_cells(Cells* cells, local const Shared* shared, const Share* share, uint stage, uint tile) {
    UNROLL for (int band = 0; band < 2; ++band) {
        local const uchar* start = STAGE_OF(stage) + band * BAND_BYTES;
#if SWIZZLED
        UNROLL for (int i = 0; i < 4; ++i)
            vstore4(FETCH(uint4, start + i * 512 + (share->lane ^ i) * 16), i, cells->band[band].words);
#else
        cells->band[band] = load_cell(start, tile, share->lane);
#endif
        USE_CODEBOOK(cells->band[band], (local const uchar*)shared->codebook);
    }
}
