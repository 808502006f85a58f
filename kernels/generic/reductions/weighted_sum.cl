// Each row of y is the sum of TERMS rows of x, each times its weight, and of the addend's row if there is one. With
// SOFTMAXED, the weights go through a softmax first. An item takes a->span neighbouring vectors of one row.
#pragma own load_weights weighted_sum
#include "lib/lanes.cl"

INLINE void load_weights(const Args* a, long row, float weights[TERMS]) {
    UNROLL for (int i = 0; i < TERMS; ++i) weights[i] = LOAD(f32, 1, a->weights, row * TERMS + i);
#if SOFTMAXED
    float peak = -FLT_MAX, total = 0;
    UNROLL for (int i = 0; i < TERMS; ++i) peak = fmax(peak, weights[i]);
    UNROLL for (int i = 0; i < TERMS; ++i) total += weights[i] = exp(weights[i] - peak);
    UNROLL for (int i = 0; i < TERMS; ++i) weights[i] = total == 0 ? 0 : weights[i] / total;
#endif
}

INLINE void weighted_sum(const Args* a, int group, int groups, local uchar* scratch) {
    AWAIT_INPUTS();
    const Index row_items = a->columns / LANES / a->span;
    FOR_EACH_ITEM(item) {
        const long row = item / row_items, first = item % row_items * (long)a->span * LANES;
        float weights[TERMS];
        load_weights(a, row, weights);
        for (long column = first; column < first + a->span * LANES; column += LANES) {
            Real sum = 0;
            UNROLL for (int i = 0; i < TERMS; ++i)
                sum += weights[i] * VECTOR(f32, a->x, (row * TERMS + i) * a->columns + column);
#if ADDED
            sum += VECTOR(f32, a->addend, row * a->columns + column);
#endif
            STORE(f32, LANES, a->y, row * a->columns + column, sum);
        }
    }
}
