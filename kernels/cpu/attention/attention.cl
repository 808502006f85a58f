// Attention for many queries. A group takes ROW_VECTORS vectors of the rows of q that share a head of keys, a lane
// each, so that scores and weighted sums are both small matrix products, and the softmax never crosses lanes.
#include "cpu/attention/keys.cl"
#include "lib/attention/mend.cl"

#define ROWS (ROW_VECTORS * LANES)
// The keys, or the columns of the values, whose sums are in registers at once.
#define STRIP (LANES / 2)
#define FOR_EACH_VECTOR(r) UNROLL for (int r = 0; r < ROW_VECTORS; ++r)
#define FOR_EACH_SUM(j, r) UNROLL for (int j = 0; j < STRIP; ++j) FOR_EACH_VECTOR(r)

typedef Real Rows[ROW_VECTORS];

typedef struct {
    HeldKeys held;
    Rows q[KEY_WIDTH], weights[KEY_BLOCK], sums[VALUE_WIDTH];
    Rows peaks, totals, slopes;
} Scratch;

// Adds to each sums[j] the sum over i of rows[i] * factors[i * i_step + j * j_step].
INLINE void multiply(Rows sums[STRIP], local const Rows* rows, int count, local const float* factors, int i_step,
                     int j_step) {
#pragma unroll 2
    for (int i = 0; i < count; ++i) FOR_EACH_SUM(j, r) sums[j][r] += rows[i][r] * factors[i * i_step + j * j_step];
}

// Scores the held keys, which begin at `first` of `length`, and raises the peaks.
INLINE void score(const Args* a, local Scratch* s, int first, int count, int length,
                  const Integer positions[ROW_VECTORS], Rows peaks) {
    for (int key = 0; key < count; key += STRIP) {
        Rows scores[STRIP];
        FOR_EACH_SUM(j, r) scores[j][r] = 0;
        multiply(scores, s->q, KEY_WIDTH, (local const float*)s->held.keys[key], 1, KEY_WIDTH);
        FOR_EACH_SUM(j, r) {
            const Integer at = first + key + j;
            const Real sloped = SLOPED(CAPPED(scores[j][r] * a->scale, 1), s->slopes[r], TO_REAL(positions[r] - at));
            Real visible = at < END_SEEN(positions[r], length) ? sloped : (Real)(-INFINITY);
#if WINDOWED
            visible = at >= FIRST_SEEN(positions[r]) ? visible : (Real)(-INFINITY);
#endif
            s->weights[key + j][r] = visible;
            peaks[r] = raised(peaks[r], visible);
        }
    }
}

INLINE void add_values(local Scratch* s, int count, const Rows shrink) {
    for (int column = 0; column < VALUE_WIDTH; column += STRIP) {
        Rows sums[STRIP];
        FOR_EACH_SUM(j, r) sums[j][r] = s->sums[column + j][r] * shrink[r];
        multiply(sums, s->weights, count, (local const float*)s->held.values + column, VALUE_WIDTH, 1);
        FOR_EACH_SUM(j, r) s->sums[column + j][r] = sums[j][r];
    }
}

INLINE void attend(const Args* a, int group, int groups, local uchar* scratch) {
    local Scratch* s = (local Scratch*)scratch;
    const int rows = a->queries * SHARING, tiles = CEIL_DIV(rows, ROWS);
    const int first_row = group % tiles * ROWS, last_row = min(first_row + ROWS, rows) - 1;
    const int key_head = group / tiles % KEY_HEADS;
    const long batch = group / tiles / KEY_HEADS;
    const Head head = HEAD_OF_OPERANDS(batch, key_head);
#define HEAD_OF(row) (key_head * SHARING + (row) % SHARING)
#define POSITION_OF(row) (length - (int)a->queries + (row) / SHARING)
    const int length = length_of(a, batch);

    for (int lane = 0; lane < ROWS; ++lane) {
        const long row = min(first_row + lane, last_row);
        const long at = batch * a->q_batch + row / SHARING * a->q_token + HEAD_OF(row) * a->q_head;
        for (int i = 0; i < KEY_WIDTH; ++i) ((local float*)s->q[i])[lane] = LOAD(Q_TYPE, 1, a->q, at + i);
        const float2 start = softmax_start(a, HEAD_OF(row), true, 1);
        ((local float*)s->peaks)[lane] = start.x, ((local float*)s->totals)[lane] = start.y;
        ((local float*)s->slopes)[lane] = SLOPE_OF(HEAD_OF(row));
    }
    for (int i = 0; i < VALUE_WIDTH; ++i) FOR_EACH_VECTOR(r) s->sums[i][r] = 0;

    Rows peaks, totals;
    Integer positions[ROW_VECTORS];
    FOR_EACH_VECTOR(r) {
        peaks[r] = s->peaks[r], totals[r] = s->totals[r];
        positions[r] = POSITION_OF(min(first_row + r * LANES + LANE_NUMBERS, last_row));
    }
    const int begin = FIRST_SEEN(POSITION_OF(first_row)), end = END_SEEN(POSITION_OF(last_row), length);
    for (int first = begin; first < end; first += KEY_BLOCK) {
        const int count = min(KEY_BLOCK, end - first);
        hold_keys(&s->held, &head, first, count, STRIP);
        Rows shrink;
        FOR_EACH_VECTOR(r) shrink[r] = peaks[r];
        score(a, s, first, count, length, positions, peaks);
        FOR_EACH_VECTOR(r) shrink[r] = softmax_weight(shrink[r] - peaks[r]), totals[r] *= shrink[r];
        for (int key = 0; key < count; ++key)
            FOR_EACH_VECTOR(r) totals[r] += s->weights[key][r] = softmax_weight(s->weights[key][r] - peaks[r]);
        add_values(s, count, shrink);
    }

    Real probe = 0;
    for (int i = 0; i < VALUE_WIDTH; ++i) {
        probe += s->sums[i][0];
        FOR_EACH_VECTOR(r) s->sums[i][r] = totals[r] == 0.0f ? (Real)0 : s->sums[i][r] / totals[r];
    }
    for (int row = first_row; row <= last_row; ++row) {
        const long at = ((batch * a->queries + row / SHARING) * HEADS + HEAD_OF(row)) * VALUE_WIDTH;
        for (int i = 0; i < VALUE_WIDTH; ++i) STORE(f32, 1, a->y, at + i, ((local float*)s->sums[i])[row - first_row]);
        if (isfinite(probe.s0)) continue;
        const Walk walk = {batch, row / SHARING, HEAD_OF(row), length, begin, end, true};
        mend(a, &walk, (Columns){0, 1, 1, VALUE_WIDTH}, (global float*)a->y + at, 1);
    }
}
