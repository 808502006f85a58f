// A work-group multiplies a pair of bands by its tokens. Each sub-group takes TILES tiles of tokens. SPLITS of them
// share the same tokens, take turns along the rows, and add up their sums in local memory.

// All lanes give the address of the first one's field, which spares them 64-bit sums of their own.
#define FETCH(type, address)                                                       \
    (sizeof(type) == 4 ? intel_sub_group_block_read((global const uint*)(address)) \
                       : intel_sub_group_block_read_us((global const ushort*)(address)))
#define FETCH_TAIL(tails, cell) (tails)[(cell) + LANE]
#include "lib/product/pairs.cl"
#include ARITHMETIC_FILE

// A sub-group of 8 covers a band in two halves.
#define LANE_ROWS (BAND_ROWS / SUB_GROUP_SIZE)
#define SUB_GROUP_TOKENS (TILES * TILE_TOKENS)
#define GROUP_TOKENS (SUB_GROUPS / SPLITS * SUB_GROUP_TOKENS)
#define FOR_EACH_ROW(row) UNROLL for (int row = 0; row < LANE_ROWS; ++row)
#define SPLIT_SUMS (SUB_GROUP_TOKENS * BAND_ROWS)

// `place` is that of a tile in its stripe.
INLINE void load_rows(Group rows[LANE_ROWS], global const uchar* stripe, uint place) {
    uint words[GROUP_WORDS * LANE_ROWS];
    read_runs(words, (global const uint*)(stripe + place * TILE_BYTES), GROUP_WORDS * LANE_ROWS);
    FOR_EACH_ROW(row) {
        // Only the scales are taken from this, so the compiler drops its loads of the words.
        rows[row] = load_cell(stripe, place, row * SUB_GROUP_SIZE);
        UNROLL for (int i = 0; i < GROUP_WORDS; ++i) rows[row].words[i] = words[i * LANE_ROWS + row];
    }
}

// Rows, bands and passes are written out. Intel's compiler leaves loops of this size rolled, whatever it is told, and
// the sums then lie in memory.
typedef float BandSums[LANE_ROWS][TILES][TILE_TOKENS];

INLINE void multiply_band(BandSums sums, global const uchar* stripe, const Held x[TILES], uint place, int pass) {
    Group rows[LANE_ROWS];
    load_rows(rows, stripe, place);
    accumulate(sums[0], &rows[0], x, pass);
    if (LANE_ROWS == 2) accumulate(sums[LANE_ROWS - 1], &rows[LANE_ROWS - 1], x, pass);
}

INLINE void multiply_pass(BandSums sums[2], global const uchar* stripes[2], BLOCK_SPACE const uint* blocks,
                          size_t tile_words, uint place, int pass) {
    Held x[TILES];
    FOR_EACH_TILE(tile) hold(&x[tile], blocks + tile * tile_words + pass * (BLOCK_WORDS / PASSES));
    multiply_band(sums[0], stripes[0], x, place, pass);
    multiply_band(sums[1], stripes[1], x, place, pass);
}

// Reading 16 splits at once would take 96 of the 128 registers, a third of them for addresses that the compiler works
// out before the mat-vec's loop and keeps all through it.
#define SPLITS_AT_ONCE (SPLITS < 4 ? SPLITS : 4)

INLINE float2 add_splits(local const float2* parts) {
    float2 both = 0;
    _Pragma("nounroll") for (int split = 0; split < SPLITS; split += SPLITS_AT_ONCE)
        UNROLL for (int i = 0; i < SPLITS_AT_ONCE; ++i) both += parts[(split + i) * SPLIT_SUMS];
    return both;
}

INLINE void finish_row(const Args* a, const Pair* pair, int token, int end, int row, float2 sums) {
    if (token >= end) return;
#if SCALED_TOKENS
    sums *= LOAD(f32, 1, a->powers, token);
#endif
    store_pair(pair, token, row, sums.x, sums.y);
}

// `blocks` are those of the tile of `first_token`, and `end` is past the last token. `parts` has SPLIT_SUMS for each
// sub-group.
INLINE void multiply_pair(const Args* a, const Pair* pair, BLOCK_SPACE const uint* blocks, int first_token, int end,
                          local float2* parts) {
    const int number = UNIFORM(SUB_GROUP), own_tokens = number / SPLITS * SUB_GROUP_TOKENS;
    const uint split = (uint)number % SPLITS;
    const size_t tile_words = (size_t)ROW_BLOCKS * BLOCK_WORDS;
    global const uchar* stripes[2];
    BandSums sums[2];
    UNROLL for (int band = 0; band < 2; ++band) {
        stripes[band] = pair->matrix[band] + readable_row(pair, band, 0) / BAND_ROWS * SLAB_BYTES(COLUMNS) +
                        split / STRIPE_TILES * STRIPE_BYTES;
        FOR_EACH_ROW(row) FOR_EACH_TILE(tile) FOR_EACH_TOKEN(token) sums[band][row][tile][token] = 0;
    }

    blocks += own_tokens / TILE_TOKENS * tile_words + split * BLOCK_WORDS;
    const int turns = first_token + own_tokens < end ? CEIL_DIV(ROW_BLOCKS - (int)split, SPLITS) : 0;
    _Pragma("nounroll") for (int turn = 0; turn < turns; ++turn) {
        const uint place = (split + turn * SPLITS) % STRIPE_TILES;
        multiply_pass(sums, stripes, blocks, tile_words, place, 0);
        if (PASSES == 2) multiply_pass(sums, stripes, blocks, tile_words, place, 1);
        // 64-bit products take these GPUs several instructions, so addresses move on by additions.
        UNROLL for (int band = 0; band < 2; ++band) stripes[band] += (place + SPLITS) / STRIPE_TILES * STRIPE_BYTES;
        blocks += SPLITS * BLOCK_WORDS;
    }

    FOR_EACH_TILE(tile) FOR_EACH_TOKEN(token) FOR_EACH_ROW(row) {
        const float2 both = (float2)(sums[0][row][tile][token], sums[1][row][tile][token]);
        const int down = tile * TILE_TOKENS + token, across = row * SUB_GROUP_SIZE + LANE;
        if (SPLITS == 1)
            finish_row(a, pair, first_token + own_tokens + down, end, across, both);
        else
            parts[number * SPLIT_SUMS + down * BAND_ROWS + across] = both;
    }
    if (SPLITS == 1) return;
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int i = ITEM; i < GROUP_TOKENS * BAND_ROWS; i += GROUP_SIZE) {
        const float2 both = add_splits(parts + i / SPLIT_SUMS * SPLITS * SPLIT_SUMS + i % SPLIT_SUMS);
        finish_row(a, pair, first_token + i / BAND_ROWS, end, i % BAND_ROWS, both);
    }
}
