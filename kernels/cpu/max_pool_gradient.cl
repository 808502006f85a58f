// The gradient of a maximum pool's input. An item takes one plane, and adds each window's gradient to the first of its
// greatest values. All tensors are dense.
#include "lib/lanes.cl"

INLINE long first_greatest(const Args* a, long plane, int top, int left, float greatest) {
    long chosen = 0;
    for (long row = min(top + a->taps_y, a->size_y) - 1; row >= max(top, 0); --row)
        for (int column = min(left + a->taps_x, a->size_x) - 1; column >= max(left, 0); --column) {
            const long at = (plane * a->size_y + row) * a->size_x + column;
            const float value = LOAD(X_TYPE, 1, a->x, at);
            // No branch could be predicted here.
            chosen += (at - chosen) & -(long)((value == greatest) | (value != value));
        }
    return chosen;
}

INLINE void max_pool_gradient(const Args* a, int group, int groups, local uchar* scratch) {
    const long pixels = (long)a->size_y * a->size_x;
    global float* dx = (global float*)a->dx;
    FOR_EACH_ITEM(plane) {
        for (long i = 0; i < pixels; ++i) dx[plane * pixels + i] = 0;
        long window = (long)plane * a->outputs_y * a->outputs_x;
        for (int i = 0, top = -a->padding_y; i < a->outputs_y; ++i, top += a->stride_y)
            for (int j = 0, left = -a->padding_x; j < a->outputs_x; ++j, left += a->stride_x, ++window)
                dx[first_greatest(a, plane, top, left, LOAD(X_TYPE, 1, a->y, window))] += LOAD(f32, 1, a->g, window);
    }
}
