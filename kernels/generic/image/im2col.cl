// Writes each window as a row of y. An item takes one term for COLUMNS neighbouring windows, and neighbouring items
// write side by side.
#include "lib/lanes.cl"
#include "lib/image/windows.cl"

INLINE void im2col(const Args* a, int group, int groups, local uchar* scratch) {
    const Part part = part_of(a, 0, 0);
    FOR_EACH_ITEM(item) {
        const Index number = item % part.terms;
        const Term term = term_of(a, &part, number, part.terms);
        Place place = place_of(item / part.terms, a->grid_y, CEIL_DIV(a->grid_x, COLUMNS));
        place.column *= COLUMNS;
        Pixel pixel = pixel_at(a, &part, place);
        float values[COLUMNS];
        UNROLL for (int i = 0; i < COLUMNS;
                    ++i, pixel.column += a->stride_x, pixel.x += (Index)a->stride_x * a->x_column)
            values[i] = meet(a, pixel, term) ? LOAD(X_TYPE, 1, a->x, pixel.x + term.x) : 0.0f;
        UNROLL for (int i = 0; i < COLUMNS; ++i)
            if (place.column + i < a->grid_x)
                STORE(Y_TYPE, 1, a->y, pixel.y + (Index)i * a->y_column + number, values[i]);
    }
}
