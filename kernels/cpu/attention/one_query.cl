// Attention for one query, in the SHARING heads that have the same keys. Lanes run along a head's width.
#pragma own Scratch dot_keys attend_to_held attend_one_query
#include "cpu/attention/keys.cl"

#define KEY_VECTORS (KEY_WIDTH / LANES)
#define VALUE_VECTORS (VALUE_WIDTH / LANES)

typedef struct {
    HeldKeys held;
    Real q[SHARING][KEY_VECTORS], sums[SHARING][VALUE_VECTORS], totals[SHARING], weights[KEY_BLOCK / LANES];
    float peaks[SHARING];
} Scratch;

// The products of q with LANES held keys from `first` on, a lane each.
INLINE Real dot_keys(local const HeldKeys* held, int first, local const Real* q) {
    Real dots[LANES];
    UNROLL for (int key = 0; key < LANES; ++key) dots[key] = 0;
    for (int c = 0; c < KEY_VECTORS; ++c)
        UNROLL for (int key = 0; key < LANES; ++key) dots[key] += q[c] * held->keys[first + key][c];
    // Each step adds the neighbouring lanes of two vectors, and makes one of them.
    UNROLL for (int i = 0; i < 2 * LANES - 2; i += 2) {
        const Real left = dots[i % LANES], right = dots[(i + 1) % LANES];
        dots[i / 2 % LANES] = (Real)(left.even, right.even) + (Real)(left.odd, right.odd);
    }
    return dots[LANES - 2];
}

// The first held key lies `distance` before the query.
INLINE void attend_to_held(const Args* a, local Scratch* s, int h, int count, int distance, float slope) {
    const int vectors = CEIL_DIV(count, LANES);
    Real peaks = s->peaks[h];
    for (int i = 0; i < vectors; ++i) {
        const Real capped = CAPPED(dot_keys(&s->held, i * LANES, s->q[h]) * a->scale, 1);
        const Real scores = SLOPED(capped, slope, TO_REAL(distance - i * LANES - LANE_NUMBERS));
        s->weights[i] = i * LANES + LANE_NUMBERS < count ? scores : (Real)(-INFINITY);
        peaks = raised(peaks, s->weights[i]);
    }
    const float peak = MAX_OF_LANES(peaks);
    const Real shrink = softmax_weight((Real)(s->peaks[h] - peak));
    s->peaks[h] = peak;
    s->totals[h] *= shrink;
    for (int i = 0; i < vectors; ++i) s->totals[h] += s->weights[i] = softmax_weight(s->weights[i] - peak);

    Real sums[VALUE_VECTORS];
    UNROLL for (int c = 0; c < VALUE_VECTORS; ++c) sums[c] = s->sums[h][c] * shrink;
    for (int key = 0; key < count; ++key)
        UNROLL for (int c = 0; c < VALUE_VECTORS; ++c)
            sums[c] += ((local float*)s->weights)[key] * s->held.values[key][c];
    UNROLL for (int c = 0; c < VALUE_VECTORS; ++c) s->sums[h][c] = sums[c];
}

// The caller fills s->q with the heads from `first_head` on. Their results go to y, one after another.
INLINE void attend_one_query(const Args* a, local Scratch* s, const Head* head, int first_head, int keys,
                             global float* y) {
    for (int h = 0; h < SHARING; ++h) {
        const float2 start = softmax_start(a, first_head + h, true, 1);
        s->peaks[h] = start.x, s->totals[h] = start.y / LANES;
        for (int c = 0; c < VALUE_VECTORS; ++c) s->sums[h][c] = 0;
    }
    for (int first = FIRST_SEEN(keys - 1); first < keys; first += KEY_BLOCK) {
        const int count = min(KEY_BLOCK, keys - first);
        hold_keys(&s->held, head, first, count, LANES);
#pragma nounroll
        for (int h = 0; h < SHARING; ++h) attend_to_held(a, s, h, count, keys - 1 - first, SLOPE_OF(first_head + h));
    }
    for (int h = 0; h < SHARING; ++h) {
        const float total = SUM_OF_LANES(s->totals[h]);
        for (int c = 0; c < VALUE_VECTORS; ++c)
            JOIN(vstore, LANES)(total == 0 ? (Real)0 : s->sums[h][c] / total, h * VALUE_VECTORS + c, y);
    }
}
