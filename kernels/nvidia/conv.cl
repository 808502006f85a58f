// A convolution of 16-bit operands on tensor cores. Here a term is a piece of 16 bytes: 8 channels of one tap. Pieces
// pass through a ring of BUFFERS in local memory, DEPTH terms at a time, and 2 x 2 warps share the tile.
//
// With PLANAR, the convolution is pointwise, a plane is one row, and x is not packed: a piece of it is 8 pixels of one
// channel. Each 8 x 8 block then arrives transposed, and is turned as it goes to the registers.
#include "nvidia/ptx.cl"
#include "lib/lanes.cl"
#include "lib/image/tile.cl"

#define FILTER_BLOCKS (TILE_FILTERS / 2 / 16)
#define PIXEL_BLOCKS (TILE_PIXELS / 2 / 8)
#define WARP_FILTER (WARP / 2 * (TILE_FILTERS / 2))
#define WARP_PIXEL (WARP % 2 * (TILE_PIXELS / 2))

// A buffer is x[term][pixel], or with PLANAR x[term][channel][pixel / 8], and then w[filter][term]. Neighbouring pieces
// share a line of local memory, or else each would be a request of its own to the cache. Within a line they are
// swizzled, so that the 8 rows of a matrix lie in different banks.
#define TERM_BYTES (TILE_PIXELS * 16)
#define X_SLOT(channel, eighth) (((channel) * (TILE_PIXELS / 8) + ((eighth) ^ (channel))) * 16)
#define W_PIECE(term, filter) \
    (DEPTH * TERM_BYTES + ((filter) * DEPTH + ((term) ^ (DEPTH < 8 ? (filter) / 2 % 4 : (filter) % 8))) * 16)
#define BUFFER_BYTES (DEPTH * (TILE_PIXELS + TILE_FILTERS) * 16)
// The terms of four steps come first in local memory.
#define TERMS_BYTES (4 * DEPTH * 32)
#define SUMS_PITCH (TILE_PIXELS + 8)

#if PLANAR
#define X_FORM ".trans"
#else
#define X_FORM ""
#endif

// As `copy_async`, but through the first-level cache, where the next taps find the same x.
INLINE void copy_cached(uint to, global const void* from, bool valid) {
    asm volatile("cp.async.ca.shared.global [%0], [%1], 16, %2;" ::"r"(to), "l"(from), "r"(valid ? 16 : 0) : "memory");
}

INLINE void copy_step(const Args* a, const Tile* tile, Pixel pixel, local const Term* terms, uint buffer) {
    const uint slot = buffer + (PLANAR ? X_SLOT(ITEM / 16, ITEM % 16) : ITEM * 16);
    UNROLL for (int i = 0; i < DEPTH; ++i) {
        const Term term = terms[i];
        const bool valid = meet(a, pixel, term);
        global const ushort* from = (global const ushort*)a->x + (valid ? pixel.x + term.x : 0);
        if (PLANAR)
            copy_async(slot + i * TERM_BYTES, from, valid);
        else
            copy_cached(slot + i * TERM_BYTES, from, valid);
    }
    const Term own = terms[ITEM % DEPTH];
    const bool valid = own.row != NOWHERE;
    UNROLL for (int i = 0; i < TILE_FILTERS * DEPTH / GROUP_SIZE; ++i) {
        const int filter = ITEM / DEPTH + i * (GROUP_SIZE / DEPTH);
        copy_async(buffer + W_PIECE(ITEM % DEPTH, filter),
                   (global const ushort*)a->w + (valid ? filter_start(a, tile, filter) + own.w : 0), valid);
    }
}

INLINE void multiply_buffer(float (*sums)[PIXEL_BLOCKS][4], uint buffer) {
    const uint weights = buffer + W_PIECE(LANE / 16, WARP_FILTER + LANE % 16), eighth = WARP_PIXEL / 8 + LANE / 16;
    const uint inputs =
        buffer + LANE / 8 % 2 * TERM_BYTES + (PLANAR ? X_SLOT(LANE % 8, eighth) : (eighth * 8 + LANE % 8) * 16);
    UNROLL for (int term = 0; term < DEPTH; term += 2) {
        uint4 w[FILTER_BLOCKS], x[PIXEL_BLOCKS / 2];
        UNROLL for (int f = 0; f < FILTER_BLOCKS; ++f)
            LOAD_MATRICES("", w[f], (weights ^ term % 8 * 16) + term / 8 * 128 + f * 16 * DEPTH * 16);
        UNROLL for (int p = 0; p < PIXEL_BLOCKS / 2; ++p)
            LOAD_MATRICES(X_FORM, x[p], (PLANAR ? inputs ^ p * 32 : inputs + p * 256) + term * TERM_BYTES);
        UNROLL for (int p = 0; p < PIXEL_BLOCKS / 2; ++p)
            UNROLL for (int f = 0; f < FILTER_BLOCKS; ++f) {
                MMA(KIND, sums[f][2 * p], w[f], x[p].x, x[p].y);
                MMA(KIND, sums[f][2 * p + 1], w[f], x[p].z, x[p].w);
            }
    }
}

// The sums pass through local memory, so that neighbouring items store neighbouring pixels, LANES each.
INLINE void store_sums(const Args* a, const Tile* tile, float (*sums)[PIXEL_BLOCKS][4], local float* table) {
    local float* corner = table + (WARP_FILTER + LANE / 4) * SUMS_PITCH + WARP_PIXEL + LANE % 4 * 2;
    UNROLL for (int f = 0; f < FILTER_BLOCKS; ++f)
        UNROLL for (int p = 0; p < PIXEL_BLOCKS; ++p)
            UNROLL for (int r = 0; r < 2; ++r)
                *(local float2*)(corner + (16 * f + 8 * r) * SUMS_PITCH + 8 * p) =
                    (float2)(sums[f][p][2 * r], sums[f][p][2 * r + 1]);
    barrier(CLK_LOCAL_MEM_FENCE);

    const int column = ITEM * LANES % TILE_PIXELS;
    const Pixel pixel = pixel_of(a, &tile->part, tile->first_pixel + column);
    const Index first = pixel.y + filter_target(a, tile, 0);
    const int filters = pixel.row == NOWHERE ? 0 : min((int)a->filters - tile->first_filter, TILE_FILTERS);
#pragma unroll 8
    for (int filter = ITEM * LANES / TILE_PIXELS; filter < filters; filter += LANES) {
        const Real y = *(local const Real*)(table + filter * SUMS_PITCH + column);
        STORE(Y_TYPE, LANES, a->y, first + (Index)filter * a->y_channel, y);
    }
}

INLINE void conv(const Args* given, int group, int groups, local uchar* scratch) {
    // Sizes that the compiler knows cost no divisions, which are much of a small layer's time.
    Args known = *given;
    if (PLANAR) known.taps_y = known.taps_x = known.phases_y = known.phases_x = known.grid_y = 1;
    const Args* a = &known;
    local Term* terms = (local Term*)scratch;
    const uint ring = (SHARED_ADDRESS(scratch) + TERMS_BYTES + 127) & ~127u;
    const Tile tile = locate_tile(a, group);
    if (ITEM < BUFFERS * DEPTH) terms[ITEM] = tile_term(a, &tile, ITEM);
    Pixel pixel = pixel_of(a, &tile.part, tile.first_pixel + (PLANAR ? ITEM % 16 * 8 : ITEM));
    if (PLANAR) pixel.x += (Index)(ITEM / 16) * (a->x_channel / 8);
    barrier(CLK_LOCAL_MEM_FENCE);
    UNROLL for (int step = 0; step < BUFFERS - 1; ++step) {
        if (step < tile.steps) copy_step(a, &tile, pixel, terms + step * DEPTH, ring + step * BUFFER_BYTES);
        commit_copies();
    }

    float sums[FILTER_BLOCKS][PIXEL_BLOCKS][4];
    UNROLL for (int f = 0; f < FILTER_BLOCKS; ++f)
        UNROLL for (int r = 0; r < 2; ++r) {
            const int filter = WARP_FILTER + 16 * f + 8 * r + LANE / 4;
            const float bias = has_filter(a, &tile, filter) ? tile_bias(a, &tile, filter) : 0.0f;
            UNROLL for (int p = 0; p < PIXEL_BLOCKS; ++p) sums[f][p][2 * r] = sums[f][p][2 * r + 1] = bias;
        }
#pragma unroll 1
    for (uint step = 0; step < tile.steps; ++step) {
#if BUFFERS == 3
        AWAIT_COPIES(1);
#else
        AWAIT_COPIES(0);
#endif
        barrier(CLK_LOCAL_MEM_FENCE);
        const uint ahead = step + BUFFERS - 1;
        if (ahead < tile.steps) {
            copy_step(a, &tile, pixel, terms + ahead % 4 * DEPTH, ring + ahead % BUFFERS * BUFFER_BYTES);
            if (ITEM < DEPTH) terms[(ahead + 1) % 4 * DEPTH + ITEM] = tile_term(a, &tile, (ahead + 1) * DEPTH + ITEM);
        }
        commit_copies();
        multiply_buffer(sums, ring + step % BUFFERS * BUFFER_BYTES);
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    store_sums(a, &tile, sums, (local float*)scratch);
}
