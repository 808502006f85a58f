// Copies x to f32 planes with their padding in place, for conv.cl. An item takes one plane, in rows of whole vectors.
#include "lib/image/lines.cl"

INLINE void pad_planes(const Args* a, int group, int groups, local uchar* scratch) {
    FOR_EACH_ITEM(plane) {
        const Index image = plane / a->channels;
        const Index start =
            image / a->outers * a->x_group + image % a->outers * a->x_outer + plane % a->channels * a->x_channel;
        for (int i = 0, row = a->first_y; i < a->rows; ++i, ++row)
            for (int j = 0, column = a->first_x; j < a->pitch; j += LANES, column += LANES) {
                const Index at = start + (Index)row * a->x_row + (Index)column * a->x_column;
                const Real values = (uint)row < (uint)a->size_y ? load_line(a, at, column, 1, 0) : (Real)0;
                STORE(f32, LANES, a->y, plane * a->plane_pitch + (Index)i * a->pitch + j, values);
            }
    }
}
