// A product for one token, or with experts, for a few choices. Each group makes its own Blocks of x, which is cheaper
// than a second launch, and then streams through the weights, a band at a time. A job of stealing.cl is one pair of
// bands for one token or choice.
#pragma own Terms Destination block_place rest_place band_slab band_product multiply_pairs matvec
#define BANDS 1
#define BLOCK_SPACE local
#define WEIGHT_SPACE private
#include "lib/vectors.cl"
#include "lib/product/pairs.cl"
#include "cpu/product/product.cl"
#if !HAS_RESTS
#include "cpu/product/float_dot.cl"
#endif
#include "cpu/stealing.cl"

typedef struct {
    Block first;
#if HAS_RESTS
    int has_rest;
    Block rest;
#endif
} Terms;
typedef local Terms* Destination;

INLINE local Block* block_place(const Args* a, Destination terms, int block) {
#if HAS_RESTS
    terms[block].has_rest = false;
#endif
    return &terms[block].first;
}

#if HAS_RESTS
INLINE local Block* rest_place(const Args* a, Destination terms, int block) {
    terms[block].has_rest = true;
    return &terms[block].rest;
}
#endif

#include "cpu/product/activations.cl"

#if READS_ONCE
#define PREFETCH_WEIGHTS PREFETCH_ONCE
#else
#define PREFETCH_WEIGHTS PREFETCH
#endif

INLINE global const uchar* band_slab(const Args* a, int token, int index, int band) {
    Pair pair = locate_pair(a, index);
    route_pair(a, &pair, token);
    return slab_of(a, band ? pair.matrix[1] : pair.matrix[0], band ? pair.first_row[1] : pair.first_row[0], pair.rows);
}

INLINE Real band_product(const Args* a, global const uchar* slab, local const Terms* terms) {
    Real sum[1][1] = {{0}};
    // What a stripe's tiles share is decoded once, outside the inner loop.
    for (global const uchar* stripe = slab; stripe != slab + SLAB_BYTES(a->columns); stripe += STRIPE_BYTES) {
#pragma nounroll
        for (uint tile = 0; tile < STRIPE_TILES; ++tile, ++terms) {
            UNROLL for (int at = 0; at < TILE_STEP; at += CACHE_LINE)
                PREFETCH_WEIGHTS(stripe + tile * TILE_STEP + PREFETCH_DISTANCE + at);
            const Group group = load_cell(stripe, tile, 0);
#if HAS_RESTS
            Weights weights;
            unpack(&weights, &group);
            accumulate(sum, &weights, &terms->first, 1);
            if (terms->has_rest) accumulate(sum, &weights, &terms->rest, 1);
#else
            sum[0][0] += float_dot(&group, &terms->first);
#endif
        }
    }
    return sum[0][0];
}

// Paired weights take turns only this often, since memory is slower for two streams than for one.
#define MOST_PAIRS (PAIRED ? 32 : 1)

// Finishes `count` pairs from `first` on.
INLINE void multiply_pairs(const Args* a, int token, int first, int count, local const Terms* terms) {
    Real sums[MOST_PAIRS][2];
#pragma nounroll
    for (int band = 0; band < 2; ++band)
        for (int i = 0; i < min(count, MOST_PAIRS); ++i)
            sums[i][band] = band_product(a, band_slab(a, token, first + i, band), terms);
    for (int i = 0; i < min(count, MOST_PAIRS); ++i) {
        const Pair pair = locate_pair(a, first + i);
        store_pair(&pair, token, 0, sums[i][0], sums[i][1]);
    }
}

INLINE void matvec(const Args* a, int group, int groups, local uchar* scratch) {
    local Terms* terms = (local Terms*)scratch;
    // Where in x the terms come from. A token's choices may all have the same row.
    long prepared = LONG_MIN;
    for (Jobs jobs = jobs_of(a->counters, a->tokens * a->pairs, group, groups); has_jobs(&jobs);) {
        const int token = jobs.next / a->pairs, first = jobs.next % a->pairs;
        const int count = min(min(jobs.end - jobs.next, (int)a->pairs - first), MOST_PAIRS);
        jobs.next += count;
        if (expert_at(a, token) < 0) continue;
        if (prepared != X_AT(token)) {
            // The stream starts meanwhile.
            global const uchar* slab = band_slab(a, token, first, 0);
            for (int at = 0; at < PREFETCH_DISTANCE / 2; at += CACHE_LINE) PREFETCH_WEIGHTS(slab + at);
            prepare_token(a, token, terms);
            prepared = X_AT(token);
        }
        multiply_pairs(a, token, first, count, terms);
    }
}
