// A product for many tokens in f32. A group takes PAIRS pairs of bands, and an even share of the tokens. It goes
// through the columns in panels of up to DEPTH, which stay in the second-level cache, and passes the tokens over each,
// TILE_TOKENS at a time, with their sums in registers.
//
// x is only ever broadcast, so it is read where it lies, as rows of f32. A slab of f32 weights is a panel already: it
// has a vector for each column. Other formats are unpacked. With IN_PIECES, a row of x is several pieces that lie
// apart, as the rows of a convolution's window do.
#define BANDS (2 * PAIRS)
#define BLOCK_SPACE global
#define WEIGHT_SPACE local
#include "lib/vectors.cl"
#include "lib/product/pairs.cl"
#include "cpu/product/product.cl"
#include "cpu/product/token_runs.cl"

// The columns in a cache line of x.
#define STRETCH 16
#define FOR_EACH_BAND(band) UNROLL for (int band = 0; band < BANDS; ++band)

#if IN_PIECES
#define PIECE_COLUMNS ((uint)a->piece_columns)
#define X_COLUMN(column) ((column) / PIECE_COLUMNS * (long)a->piece_stride + (column) % PIECE_COLUMNS)
#define PIECE_END(column) (((column) / PIECE_COLUMNS + 1) * PIECE_COLUMNS)
#else
#define X_COLUMN(column) ((long)(column))
#define PIECE_END(column) a->columns
#endif

typedef struct {
#if UNPACKS
    Weights panel[BANDS][DEPTH / 32];
#endif
    Real sums[GROUP_TOKENS][BANDS];
} Scratch;

#if UNPACKS
typedef local const Real* Band;
#else
typedef global const Real* Band;
#endif

typedef struct {
    Band bands[BANDS];
    // Of its columns, those of the piece in which it starts.
    int columns, first_piece;
    // Where each band's weights for the next panel start.
    global const uchar* next[BANDS];
    // How many bytes of each a tile prefetches in a stretch.
    int share;
} Panel;

INLINE void add_column(Real sums[][BANDS], const Panel* panel, global const float* const* x, int tokens, long column) {
    Real w[BANDS];
    FOR_EACH_BAND(band) w[band] = panel->bands[band][column];
    FOR_EACH_SUM(token, band) sums[token][band] += w[band] * x[token][column];
}

// Each tile prefetches its share of the next panel, from `ahead` on, which spreads that over all the arithmetic. It
// also prefetches the rows of the next tile, which are `next_x` values on.
INLINE void multiply_tile(const Args* a, local Real (*kept)[BANDS], bool is_first, const Panel* panel,
                          global const float** x, long next_x, long ahead, int tokens) {
    Real sums[TILE_TOKENS][BANDS];
    FOR_EACH_SUM(token, band) sums[token][band] = 0;
    for (long column = 0, end = panel->first_piece;;) {
        for (; column + STRETCH <= end; column += STRETCH) {
#pragma nounroll
            for (int at = 0; at < panel->share; at += CACHE_LINE)
                FOR_EACH_BAND(band) PREFETCH(panel->next[band] + ahead + at);
            ahead += panel->share;
            FOR_EACH_TOKEN(token) PREFETCH(x[token] + next_x + column);
#pragma nounroll
            for (long i = column; i < column + STRETCH; ++i) add_column(sums, panel, x, tokens, i);
        }
#if IN_PIECES || !WHOLE_BLOCKS
#pragma nounroll
        for (; column < end; ++column) add_column(sums, panel, x, tokens, column);
#endif
        if (!IN_PIECES || column == panel->columns) break;
#if IN_PIECES
        FOR_EACH_TOKEN(token) x[token] += a->piece_stride - (long)PIECE_COLUMNS;
        end = min(end + PIECE_COLUMNS, (long)panel->columns);
#endif
    }
    if (!is_first) FOR_EACH_SUM(token, band) sums[token][band] += kept[token][band];
    FOR_EACH_SUM(token, band) kept[token][band] = sums[token][band];
}

// The epilogue again, with prefetches in place of its loads. Nothing else is left of it, since no one uses its result.
#undef ROW_OPERAND
#undef FULL_OPERAND
#undef EXPERT_OPERAND
#undef SINGLE_OPERAND
#define ROW_OPERAND(k, type) ((Real)0)
#define EXPERT_OPERAND(k, type) ((Real)0)
#define SINGLE_OPERAND(k, type, place) ((Real)0)
#define FULL_OPERAND(k, type) (PREFETCH(pair->operands[k] + at * BYTES_OF(type)), (Real)0)
INLINE Real prefetch_operands(const Pair* pair, long at, Real first, Real second) { EPILOGUE }

// With few columns, waiting for what the epilogue reads and writes would take as long as the sums.
INLINE void prefetch_results(const Pair* pair, long token, int tokens) {
#pragma nounroll
    for (int i = 0; i < tokens; ++i)
        UNROLL for (int band = 0; band < (PAIRED ? 1 : 2); ++band) {
            const long at = (token + i) * pair->rows + pair->first_row[band];
            PREFETCH(pair->y + at * BYTES_OF(Y_TYPE));
            prefetch_operands(pair, at, 0, 0);
        }
}

INLINE void float_gemm(const Args* a, int group, int groups, local uchar* scratch) {
    local Scratch* s = (local Scratch*)scratch;
    const int jobs = CEIL_DIV(a->pairs, PAIRS), first_pair = group % jobs * PAIRS;
    const int run = group / jobs, runs = groups / jobs;
    const long first_token = RUN_START(run, runs);
    Pair pairs[PAIRS];
    global const uchar* slabs[BANDS];
    FOR_EACH_BAND(band) {
        Pair* pair = &pairs[band / 2];
        *pair = locate_pair(a, min(first_pair + band / 2, (int)a->pairs - 1));
        if (!route_pair(a, pair, first_token)) return;
        slabs[band] = slab_of(a, pair->matrix[band % 2], pair->first_row[band % 2], pair->rows);
    }
    const long end_token = min(RUN_START(run + 1, runs), (long)TOKENS_END(first_token));
    const int tokens = end_token - first_token, tiles = CEIL_DIV(tokens, TILE_TOKENS);
    const uint panel_blocks = CEIL_DIV(ROW_BLOCKS, CEIL_DIV(ROW_BLOCKS, DEPTH / 32));

    for (uint first = 0; first < ROW_BLOCKS; first += panel_blocks) {
        const int count = min(ROW_BLOCKS - first, panel_blocks);
        const bool is_last = first + count == ROW_BLOCKS;
        // After the last panel, this core most likely takes the next pairs.
        const long next =
            is_last ? PAIRS * PAIR_ROWS / LANES * SLAB_BYTES(a->columns) : (first + count) * (long)TILE_STEP;
        Panel panel = {.columns = min(a->columns - first * 32L, count * 32L),
                       .share = CEIL_DIV(TILE_STEP * STRETCH / 32, tiles)};
        panel.first_piece = min((long)panel.columns, PIECE_END(32 * first) - 32L * first);
        const long start = X_COLUMN(32 * first), to_next = (is_last ? 0 : X_COLUMN(32 * (first + count))) - start;
        FOR_EACH_BAND(band) panel.next[band] = slabs[band] + next;
#if UNPACKS
        for (int i = 0; i < count * BANDS; ++i)
            unpack_tile(&s->panel[i % BANDS][i / BANDS], slabs[i % BANDS], first + i / BANDS);
        FOR_EACH_BAND(band) panel.bands[band] = s->panel[band][0].values;
#else
        FOR_EACH_BAND(band) panel.bands[band] = (Band)slabs[band] + first * 32L;
#endif
        for (int tile = 0; tile < tiles; ++tile) {
            const long token = first_token + tile * TILE_TOKENS;
            const int left = min(end_token - token, (long)TILE_TOKENS);
            global const float* x[TILE_TOKENS];
            UNROLL for (int i = 0; i < TILE_TOKENS; ++i)
                x[i] = (global const float*)a->x + X_AT(token + min(i, left - 1)) + start;
            const long next_x = tile + 1 < tiles ? X_AT(token + TILE_TOKENS) - X_AT(token)
                                                 : X_AT(first_token) - X_AT(token) + to_next;
            const long ahead = (long)tile * panel.share * count * (32 / STRETCH);
            if (is_last && !ROUTED)
                UNROLL for (int pair = 0; pair < PAIRS; ++pair) prefetch_results(&pairs[pair], token, left);
            // With one panel, all tiles can use the same few lines.
            local Real(*kept)[BANDS] = s->sums + (first == 0 && is_last ? 0 : tile * TILE_TOKENS);
            if (left > TILE_TOKENS - 2)
                multiply_tile(a, kept, first == 0, &panel, x, next_x, ahead, TILE_TOKENS);
            else if (left > TILE_TOKENS - 4)
                multiply_tile(a, kept, first == 0, &panel, x, next_x, ahead, TILE_TOKENS - 2);
            else
                multiply_tile(a, kept, first == 0, &panel, x, next_x, ahead, TILE_TOKENS - 4);
            if (!is_last) continue;
#pragma nounroll
            for (int pair = 0; pair < min(PAIRS, (int)a->pairs - first_pair); ++pair)
#pragma nounroll
                for (int i = 0; i < left; ++i)
                    store_pair(&pairs[pair], token + i, 0, kept[i][2 * pair], kept[i][2 * pair + 1]);
        }
    }
}
