// Pools, and convolutions with too few filters in a group to make a product of, such as depthwise ones. An item
// computes ROWS rows of LANES neighbouring outputs of one filter.
#include "lib/image/lines.cl"
#include "lib/image/windows.cl"

#ifdef W_TYPE
#define START(part, filter) BIAS_OF(part, filter)
#define TAKE_IN(sum, x, w) ((sum) + (x) * (w))
#define WEIGHT(filter, term) LOAD(W_TYPE, 1, a->w, (filter) * a->w_outer + (term).w)
#define PADDING 0.0f
#elif GREATEST
#define START(part, filter) (-INFINITY)
#define TAKE_IN(peak, x, w) ((x) > (peak) || (x) != (x) ? (x) : (peak))
#define WEIGHT(filter, term) 1
#define PADDING (-INFINITY)
#else
#define START(part, filter) 0.0f
#define TAKE_IN(sum, x, w) ((sum) + (x))
#define WEIGHT(filter, term) 1
#define PADDING 0.0f
#define AVERAGES
#endif

#define FOR_EACH_ROW(value_inside)                                                                          \
    UNROLL for (int r = 0; r < ROWS; ++r, at += pitch, row += a->stride_y) {                                \
        const Real x = row < (uint)a->size_y ? (value_inside) : (Real)PADDING;                              \
        sums[r] = TAKE_IN(sums[r], x, w);                                                                   \
    }

INLINE void take_in_tap(const Args* a, Real* sums, Index at, uint row, int column, float w) {
    const Index pitch = (Index)a->stride_y * a->x_row;
#if LANES > 1
    // Away from the tensor's two ends, the rows need no checks of their own.
    if (can_load_whole(a, at, a->stride_x) && can_load_whole(a, at + (ROWS - 1) * pitch, a->stride_x)) {
        const Integer inside = lanes_inside(a, column, a->stride_x);
        if (a->stride_x * a->x_column == 1) {
            FOR_EACH_ROW(inside ? load_whole(a, at, false) : (Real)PADDING)
        } else {
            FOR_EACH_ROW(inside ? load_whole(a, at, true) : (Real)PADDING)
        }
        return;
    }
#endif
    FOR_EACH_ROW(load_line(a, at, column, a->stride_x, PADDING))
}

INLINE Real finished(const Args* a, Real sum, int row, int column) {
#ifdef AVERAGES
    if (a->counts_padding) return sum / ((float)a->taps_y * a->taps_x);
    const Integer columns = column + LANE_NUMBERS * a->stride_x;
    const float height = min(row + a->taps_y, a->size_y) - max(row, 0);
    return sum / (height * TO_REAL(min(columns + a->taps_x, a->size_x) - max(columns, 0)));
#else
    return sum;
#endif
}

INLINE void slide(const Args* a, int group, int groups, local uchar* scratch) {
    const uint phases = a->phases_y * a->phases_x;
    FOR_EACH_ITEM(item) {
        const Place spot = place_of(item, CEIL_DIV(a->grid_y, ROWS), CEIL_DIV(a->grid_x, LANES));
        const Index plane = phases == 1 ? spot.outer : spot.outer / phases;
        const Place owner = place_of(plane, a->groups, a->filters);
        const Index filter = owner.column;
        const Part part = part_of(a, owner.row, spot.outer - plane * phases);
        const Place first = {owner.outer, spot.row * ROWS, spot.column * LANES};
        const Pixel pixel = pixel_at(a, &part, first);
        if (pixel.row == NOWHERE) continue;

        Real sums[ROWS];
        UNROLL for (int r = 0; r < ROWS; ++r) sums[r] = START(&part, filter);
        Place tap = {0, 0, 0};
        for (Index i = 0; i < part.terms; ++i, advance(&tap, part.down.taps, part.across.taps)) {
            const Term term = term_at(a, &part, tap);
            take_in_tap(a, sums, pixel.x + term.x, pixel.row + term.row, pixel.column + term.column,
                        WEIGHT(filter, term));
        }

        const int count = LANES == 1 ? 1 : CEIL_DIV(a->outputs_x - output_column(a, &part, first.column), a->phases_x);
        UNROLL for (int r = 0; r < ROWS; ++r)
            if (output_row(a, &part, first.row + r) < a->outputs_y)
                store_line(a, pixel.y + filter * a->y_channel + (Index)r * a->phases_y * a->y_row,
                           (Index)a->phases_x * a->y_column, count,
                           finished(a, sums[r], pixel.row + r * a->stride_y, pixel.column));
    }
}
