// The gradient of a pool's input. An item takes one pixel of it, and adds up its shares of the windows that hold it.
// All tensors are dense. With GREATEST, a window's whole gradient goes to the first of its greatest values.
#include "lib/lanes.cl"

// Positions [begin, end) along one axis.
typedef struct {
    int begin, end;
} Run;

INLINE Run windows_over(int position, int taps, int stride, int padding, int outputs) {
    return (Run){CEIL_DIV(max(position + padding - taps + 1, 0), stride),
                 min((position + padding) / stride + 1, outputs)};
}

INLINE Run inside_window(int window, int taps, int stride, int padding, int size) {
    return (Run){max(window * stride - padding, 0), min(window * stride - padding + taps, size)};
}

#if GREATEST
INLINE bool holds(const Args* a, Index at, float greatest) {
    const float value = LOAD(X_TYPE, 1, a->x, at);
    return value == greatest || value != value;
}

INLINE bool is_first_greatest(const Args* a, Index pixel, Index plane, Run rows, Run columns, float greatest) {
    if (!holds(a, pixel, greatest)) return false;
    for (int row = rows.begin; row < rows.end; ++row)
        for (int column = columns.begin; column < columns.end; ++column) {
            const Index at = (plane * a->size_y + row) * a->size_x + column;
            if (holds(a, at, greatest)) return at == pixel;
        }
    return false;
}
#endif

INLINE void pool_gradient(const Args* a, int group, int groups, local uchar* scratch) {
    FOR_EACH_ITEM(pixel) {
        const Index line = pixel / a->size_x, plane = line / a->size_y;
        const Run down = windows_over(line % a->size_y, a->taps_y, a->stride_y, a->padding_y, a->outputs_y),
                  across = windows_over(pixel % a->size_x, a->taps_x, a->stride_x, a->padding_x, a->outputs_x);
        float total = 0;
        for (int i = down.begin; i < down.end; ++i)
            for (int j = across.begin; j < across.end; ++j) {
                const Run rows = inside_window(i, a->taps_y, a->stride_y, a->padding_y, a->size_y),
                          columns = inside_window(j, a->taps_x, a->stride_x, a->padding_x, a->size_x);
                const long window = ((long)plane * a->outputs_y + i) * a->outputs_x + j;
                const float g = LOAD(f32, 1, a->g, window);
#if GREATEST
                if (is_first_greatest(a, pixel, plane, rows, columns, LOAD(X_TYPE, 1, a->y, window))) total += g;
#else
                total += g / (a->counts_padding ? (float)a->taps_y * a->taps_x
                                                : (float)(rows.end - rows.begin) * (columns.end - columns.begin));
#endif
            }
        STORE(f32, 1, a->dx, pixel, total);
    }
}
