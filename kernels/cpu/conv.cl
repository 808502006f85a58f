// A convolution of f32 planes that need no padding. A vector's lanes are filters, so x is only ever broadcast, from
// where it lies, whatever the strides. A group packs DEPTH terms of its filters into a panel that stays in the
// first-level cache, and passes its pixels over that, RUN_PIXELS at a time, with their sums in registers.
#include "lib/image/lines.cl"
#include "lib/image/tile.cl"
#include "cpu/transpose.cl"

#define BANDS (TILE_FILTERS / LANES)
#define FOR_EACH_SUM(p, band) \
    UNROLL for (int p = 0; p < RUN_PIXELS; ++p) UNROLL for (int band = 0; band < BANDS; ++band)
#define NO_TARGET ((Index)(-1))

typedef struct {
    Real panel[DEPTH][BANDS], sums[TILE_PIXELS][BANDS];
    Index term_x[DEPTH], term_w[DEPTH], pixel_x[TILE_PIXELS], pixel_y[TILE_PIXELS];
} Scratch;

// Whether the first LANES of `count` offsets are consecutive.
INLINE bool is_vector(local const Index* offsets, int count) {
    if (count < LANES || offsets[0] == NO_TARGET) return false;
    Index differences = 0;
    UNROLL for (int i = 1; i < LANES; ++i) differences |= offsets[i] - offsets[0] - i;
    return differences == 0;
}

INLINE void pack_panel(const Args* a, const Tile* tile, local Scratch* s, int terms) {
#pragma nounroll
    for (int band = 0; band < BANDS; ++band) {
        Index starts[LANES];
        UNROLL for (int lane = 0; lane < LANES; ++lane) starts[lane] = filter_start(a, tile, band * LANES + lane);
        for (int i = 0; i < terms;) {
            if (is_vector(s->term_w + i, terms - i)) {
                Real square[LANES];
                UNROLL for (int lane = 0; lane < LANES; ++lane)
                    square[lane] = UNALIGNED(W_TYPE, a->w, starts[lane] + s->term_w[i]);
                transpose(square);
                UNROLL for (int j = 0; j < LANES; ++j) s->panel[i++][band] = square[j];
                continue;
            }
            for (const int end = min(i + LANES, terms); i < end; ++i)
                UNROLL for (int lane = 0; lane < LANES; ++lane)
                    ((local float*)&s->panel[i][band])[lane] = LOAD(W_TYPE, 1, a->w, starts[lane] + s->term_w[i]);
        }
    }
}

INLINE void multiply_run(const Args* a, local Scratch* s, int first, int terms, bool is_first) {
    global const float* x[RUN_PIXELS];
    UNROLL for (int p = 0; p < RUN_PIXELS; ++p) x[p] = (global const float*)a->x + s->pixel_x[first + p];
    Real sums[RUN_PIXELS][BANDS];
    FOR_EACH_SUM(p, band) sums[p][band] = is_first ? (Real)0 : s->sums[first + p][band];
#pragma unroll 2
    for (int i = 0; i < terms; ++i) FOR_EACH_SUM(p, band) sums[p][band] += s->panel[i][band] * x[p][s->term_x[i]];
    FOR_EACH_SUM(p, band) s->sums[first + p][band] = sums[p][band];
}

INLINE void store_band(const Args* a, const Tile* tile, local const Scratch* s, int band, int pixels) {
    const int filters = min((int)a->filters - tile->first_filter - band * LANES, LANES);
    const Index target = filter_target(a, tile, band * LANES);
    float bias[LANES];
    for (int lane = 0; lane < filters; ++lane) bias[lane] = tile_bias(a, tile, band * LANES + lane);
    for (int p = 0; p < pixels;) {
        if (is_vector(s->pixel_y + p, pixels - p)) {
            Real square[LANES];
            UNROLL for (int j = 0; j < LANES; ++j) square[j] = s->sums[p + j][band];
            transpose(square);
            UNROLL for (int lane = 0; lane < LANES; ++lane)
                if (lane < filters)
                    store_line(a, target + lane * a->y_channel + s->pixel_y[p], 1, LANES, square[lane] + bias[lane]);
            p += LANES;
            continue;
        }
        for (const int end = min(p + LANES, pixels); p < end; ++p) {
            if (s->pixel_y[p] == NO_TARGET) continue;
#pragma nounroll
            for (int lane = 0; lane < filters; ++lane)
                STORE(Y_TYPE, 1, a->y, target + lane * a->y_channel + s->pixel_y[p],
                      ((local const float*)&s->sums[p][band])[lane] + bias[lane]);
        }
    }
}

INLINE void conv(const Args* a, int group, int groups, local uchar* scratch) {
    local Scratch* s = (local Scratch*)scratch;
    const Tile tile = locate_tile(a, group);
    const int pixels = min(a->pixels - tile.first_pixel, (Index)TILE_PIXELS);
    Place place = place_of(tile.first_pixel, a->grid_y, a->grid_x);
    for (int p = 0; p < pixels; ++p, advance(&place, a->grid_y, a->grid_x)) {
        const Pixel pixel = pixel_at(a, &tile.part, place);
        s->pixel_x[p] = pixel.x, s->pixel_y[p] = pixel.row == NOWHERE ? NO_TARGET : pixel.y;
    }
    for (int p = pixels; p % RUN_PIXELS != 0; ++p) s->pixel_x[p] = s->pixel_x[0];

    // Even with no terms, one step must clear the sums.
    place = place_of(tile.first_term, tile.part.down.taps, tile.part.across.taps);
    for (int step = 0; step < max(tile.steps, 1); ++step) {
        const int terms = min(tile.end_term - tile.first_term - (Index)step * DEPTH, (Index)DEPTH);
        for (int i = 0; i < terms; ++i, advance(&place, tile.part.down.taps, tile.part.across.taps)) {
            const Term term = term_at(a, &tile.part, place);
            s->term_x[i] = term.x, s->term_w[i] = term.w;
        }
        pack_panel(a, &tile, s, terms);
        for (int first = 0; first < pixels; first += RUN_PIXELS) multiply_run(a, s, first, terms, step == 0);
    }
#pragma nounroll
    for (int band = 0; band < BANDS && has_filter(a, &tile, band * LANES); ++band)
        store_band(a, &tile, s, band, pixels);
}
