// Gathers the 16-bit values of 8 channels into one piece of 16 bytes, for conv.cl, with zeros past the last channel.
// y is [group, outer, channels / 8, row, column, 8], and an item writes one piece.
#include "lib/common.cl"

INLINE void pack_channels(const Args* a, int group, int groups, local uchar* scratch) {
    const Index pixels = (Index)a->rows * a->columns, pieces = CEIL_DIV(a->channels, 8);
    FOR_EACH_ITEM(item) {
        const Index pixel = item % pixels, image = item / pixels / pieces, first = item / pixels % pieces * 8;
        const long start = image / a->outers * (long)a->x_group + image % a->outers * (long)a->x_outer +
                           pixel / a->columns * (long)a->x_row + pixel % a->columns * (long)a->x_column;
        uint v[8];
        UNROLL for (int i = 0; i < 8; ++i)
            v[i] = first + i < a->channels ? ((global const ushort*)a->x)[start + (first + i) * (long)a->x_channel] : 0;
        ((global uint4*)a->y)[item] =
            (uint4)(v[0] | v[1] << 16, v[2] | v[3] << 16, v[4] | v[5] << 16, v[6] | v[7] << 16);
    }
}
