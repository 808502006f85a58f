// The gradient of im2col. An item takes one pixel, and sums the places to which it was copied. All tensors are dense.
#include "lib/lanes.cl"

// The window that has this position as its tap, or a negative number.
INLINE int window_with(int position, int tap, int stride, int dilation, int padding, int outputs) {
    const int start = position + padding - tap * dilation;
    return start >= 0 && start % stride == 0 && start / stride < outputs ? start / stride : -1;
}

INLINE void im2col_gradient(const Args* a, int group, int groups, local uchar* scratch) {
    FOR_EACH_ITEM(pixel) {
        const Index line = pixel / a->size_x, plane = line / a->size_y;
        const long image = plane / a->channels, channel = plane % a->channels;
        float total = 0;
        for (int i = 0; i < a->taps_y; ++i) {
            const int down = window_with(line % a->size_y, i, a->stride_y, a->dilation_y, a->padding_y, a->outputs_y);
            for (int j = 0; j < a->taps_x && down >= 0; ++j) {
                const int across =
                    window_with(pixel % a->size_x, j, a->stride_x, a->dilation_x, a->padding_x, a->outputs_x);
                const long window = (image * a->outputs_y + down) * a->outputs_x + across;
                if (across >= 0)
                    total += LOAD(f32, 1, a->g, ((window * a->channels + channel) * a->taps_y + i) * a->taps_x + j);
            }
        }
        STORE(f32, 1, a->dx, pixel, total);
    }
}
