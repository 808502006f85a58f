// A product for one token. Each group makes its own Blocks of x, which is cheaper than a second launch, and then
// streams through its share of the weights, a band at a time. With experts,
// the groups are shared among the choices.
#pragma own Terms Destination block_place rest_place band_product matvec
#define BANDS 1
#define BLOCK_SPACE local
#define WEIGHT_SPACE private
#include "lib/vectors.cl"
#include "lib/product/pairs.cl"
#include "cpu/product/product.cl"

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

INLINE Real band_product(const Args* a, global const uchar* slab, local const Terms* blocks) {
    Real sum[1][1] = {{0}};
    for (uint tile = 0; tile < ROW_BLOCKS; ++tile) {
        prefetch_bytes(slab + (size_t)tile * TILE_STEP + PREFETCH_DISTANCE, TILE_BYTES);
        Weights weights;
        unpack_tile(&weights, slab, tile);
        accumulate(sum, &weights, &blocks[tile].first, 1);
#if HAS_RESTS
        if (blocks[tile].has_rest) accumulate(sum, &weights, &blocks[tile].rest, 1);
#endif
    }
    return sum[0][0];
}

INLINE void matvec(const Args* a, int group, int groups, local uchar* scratch) {
    local Terms* blocks = (local Terms*)scratch;
    const int shares = groups / a->tokens, token = group / shares, share = group % shares;
    prepare_token(a, token, blocks);
    const int end = (share + 1L) * a->pairs / shares;
    for (int index = (long)share * a->pairs / shares; index < end; ++index) {
        Pair pair = locate_pair(a, index);
        if (!route_pair(a, &pair, token)) return;
        const Real first = band_product(a, slab_of(a, pair.matrix[0], pair.first_row[0], pair.rows), blocks);
        const Real second = band_product(a, slab_of(a, pair.matrix[1], pair.first_row[1], pair.rows), blocks);
        store_pair(&pair, token, 0, first, second);
    }
}
