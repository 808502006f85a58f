// Joins attention over shares of the keys. A part is VALUE_WIDTH weighted sums, the peak score that the weights are
// relative to, and their total. An item makes one value.
#pragma own merge_splits
#include "lib/common.cl"

#define PART (VALUE_WIDTH + 2)

INLINE void merge_splits(const Args* a, int group, int groups, local uchar* scratch) {
    AWAIT_INPUTS();
    FOR_EACH_ITEM(i) {
        global const float* parts = (global const float*)a->parts + i / VALUE_WIDTH * (long)a->splits * PART;
        float peak = -FLT_MAX, total = 0, sum = 0;
        for (int split = 0; split < a->splits; ++split) peak = fmax(peak, parts[split * PART + VALUE_WIDTH]);
        for (int split = 0; split < a->splits; ++split) {
            const float weight = exp(parts[split * PART + VALUE_WIDTH] - peak);
            total += weight * parts[split * PART + VALUE_WIDTH + 1];
            sum += weight * parts[split * PART + i % VALUE_WIDTH];
        }
        STORE(f32, 1, a->y, i, total == 0 ? 0 : sum / total);
    }
}
