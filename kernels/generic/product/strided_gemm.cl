// A product of f32 matrices with any strides, for results too small to fill a GPU with gemm.cl's squares. A group takes
// SIDE tokens and SIDE rows, DEPTH columns at a time. Its items form teams, each of which covers the whole square with
// 4 x 4 sums an item, for its own share of the columns. The smaller the square, the more teams share a long sum.
#include "lib/lanes.cl"
#include "lib/product/pairs.cl"

#define TEAM_SIZE (SIDE * SIDE / 16)
#define TEAMS (GROUP_SIZE / TEAM_SIZE)
#define FETCHES (SIDE * DEPTH / GROUP_SIZE)
// Where an item's fetch number i lies in the tile. Neighbouring items take neighbours in memory.
#define LINE_OF(turned, i) ((turned) ? ITEM % SIDE : ITEM / DEPTH + (i) * (GROUP_SIZE / DEPTH))
#define COLUMN_OF(turned, i) ((turned) ? ITEM / SIDE + (i) * (GROUP_SIZE / SIDE) : ITEM % DEPTH)

typedef union {
    // The extra four spread a line's columns over the banks.
    struct {
        float x[DEPTH][SIDE + 4], w[DEPTH][SIDE + 4];
    } tiles;
    float sums[TEAMS][SIDE][SIDE];
} Scratch;

typedef struct {
    float x[FETCHES], w[FETCHES];
} Fetched;

// Tokens and rows past the last repeat it, and their results are dropped.
INLINE void fetch(const Args* a, const Pair* pair, int first_token, long first, Fetched* next) {
    UNROLL for (int i = 0; i < FETCHES; ++i) {
        const int token = min(first_token + LINE_OF(X_TURNED, i), (int)a->tokens - 1);
        const long row = readable_row(pair, 0, LINE_OF(W_TURNED, i));
        const long x_at = first + COLUMN_OF(X_TURNED, i), w_at = first + COLUMN_OF(W_TURNED, i);
        next->x[i] = x_at < a->columns ? LOAD(f32, 1, a->x, X_AT(token) + x_at * a->x_column) : 0.0f;
        next->w[i] = w_at < a->columns ? LOAD(f32, 1, a->w0, row * a->w_row + w_at * a->w_column) : 0.0f;
    }
}

INLINE void strided_gemm(const Args* a, int group, int groups, local uchar* scratch) {
    local Scratch* s = (local Scratch*)scratch;
    const Pair pair = locate_pair(a, group % a->pairs);
    const int first_token = group / a->pairs * SIDE, team = ITEM / TEAM_SIZE;
    const int across = ITEM % (SIDE / 4) * 4, down = ITEM % TEAM_SIZE / (SIDE / 4) * 4;
    float4 sums[4] = {0, 0, 0, 0};

    Fetched next;
    fetch(a, &pair, first_token, 0, &next);
    for (long first = 0; first < a->columns; first += DEPTH) {
        UNROLL for (int i = 0; i < FETCHES; ++i) {
            s->tiles.x[COLUMN_OF(X_TURNED, i)][LINE_OF(X_TURNED, i)] = next.x[i];
            s->tiles.w[COLUMN_OF(W_TURNED, i)][LINE_OF(W_TURNED, i)] = next.w[i];
        }
        barrier(CLK_LOCAL_MEM_FENCE);
        if (first + DEPTH < a->columns) fetch(a, &pair, first_token, first + DEPTH, &next);
        UNROLL for (int i = 0; i < DEPTH / TEAMS; ++i) {
            const float4 x = *(local const float4*)&s->tiles.x[i * TEAMS + team][down];
            const float4 w = *(local const float4*)&s->tiles.w[i * TEAMS + team][across];
            sums[0] += x.x * w, sums[1] += x.y * w, sums[2] += x.z * w, sums[3] += x.w * w;
        }
        barrier(CLK_LOCAL_MEM_FENCE);
    }

    UNROLL for (int i = 0; i < 4; ++i) *(local float4*)&s->sums[team][down + i][across] = sums[i];
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int i = ITEM; i < SIDE * SIDE; i += GROUP_SIZE) {
        float sum = 0;
        UNROLL for (int other = 0; other < TEAMS; ++other) sum += s->sums[other][i / SIDE][i % SIDE];
        if (first_token + i / SIDE < a->tokens)
            store_result(&pair, first_token + i / SIDE, pair.first_row[0] + i % SIDE, sum, sum);
    }
}
