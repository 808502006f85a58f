// The share of a convolution that one group takes: TILE_FILTERS filters and TILE_PIXELS pixels of one part, and one
// split of its terms, in whole steps of DEPTH. Each split has its own y, and sum_splits.cl adds them.
#include "lib/image/windows.cl"

typedef struct {
    Part part;
    int first_filter, split, steps;
    Index first_pixel, first_term, end_term;
} Tile;

INLINE uint take_digit(uint* number, uint base) {
    if (base == 1) return 0;
    const uint digit = *number % base;
    *number /= base;
    return digit;
}

// Neighbouring groups read the same pixels, which so stay in the cache.
INLINE Tile locate_tile(const Args* a, uint group) {
    Tile tile;
    tile.first_filter = take_digit(&group, CEIL_DIV(a->filters, TILE_FILTERS)) * TILE_FILTERS;
    const uint phase = take_digit(&group, a->phases_y * a->phases_x);
    tile.first_pixel = (Index)take_digit(&group, CEIL_DIV((Index)a->pixels, TILE_PIXELS)) * TILE_PIXELS;
    tile.split = take_digit(&group, a->splits);
    tile.part = part_of(a, group, phase);
    tile.first_term = min((Index)tile.split * (Index)a->split_terms, tile.part.terms);
    tile.end_term = min(tile.first_term + (Index)a->split_terms, tile.part.terms);
    tile.steps = CEIL_DIV(tile.end_term - tile.first_term, DEPTH);
    return tile;
}

INLINE Term tile_term(const Args* a, const Tile* tile, Index number) {
    return term_of(a, &tile->part, tile->first_term + number, tile->end_term);
}

INLINE bool has_filter(const Args* a, const Tile* tile, int filter) { return tile->first_filter + filter < a->filters; }

// Filters past the last repeat it, and their results are dropped.
INLINE Index filter_start(const Args* a, const Tile* tile, int filter) {
    return (Index)min(tile->first_filter + filter, (int)a->filters - 1) * a->w_outer;
}

// To be added to a pixel's y.
INLINE Index filter_target(const Args* a, const Tile* tile, int filter) {
    return (Index)tile->split * a->y_split + (Index)(tile->first_filter + filter) * a->y_channel;
}

INLINE float tile_bias(const Args* a, const Tile* tile, int filter) {
    return tile->split == 0 ? BIAS_OF(&tile->part, tile->first_filter + filter) : 0.0f;
}
