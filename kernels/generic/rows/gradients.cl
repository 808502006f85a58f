// The gradients of norms and of softmax, from a->g, which is that of their result. They write them to a->y.
// row.cl says who takes which rows.
#include "lib/lanes.cl"

INLINE Real row_input(const Args* a, uint row, long column) { return VECTOR(X_TYPE, a->x, X_AT(row) + column); }
#include "generic/rows/row.cl"

#define ROW_GRADIENT VECTOR(f32, a->g, G_AT(row->number) + column)

#if SOFTMAX
// Here x holds the probabilities.
INLINE void softmax_gradient(const Args* a, int group, int groups, local uchar* scratch) {
    Row row[1];
    begin_row(a, group, row);
    Real products = 0;
    FOR_EACH_COLUMN products += ROW_VALUE * ROW_GRADIENT;
    const float expected = row_sum(SUM_OF_LANES(products), scratch);
    if (row->is_spare) return;
    FOR_EACH_COLUMN STORE_IN_ROW(ROW_VALUE * (ROW_GRADIENT - expected) * a->scale);
}
#else
// g loses its mean if CENTERED, and its part along x, since the norm hides changes in either direction.
INLINE void norm_gradient(const Args* a, int group, int groups, local uchar* scratch) {
    Row row[1];
    begin_row(a, group, row);
    float mean = 0, mean_gradient = 0;
    if (CENTERED) {
        Real values = 0, gradients = 0;
        FOR_EACH_COLUMN values += ROW_VALUE, gradients += ROW_GRADIENT;
        mean = row_sum(SUM_OF_LANES(values), scratch) / row->count;
        mean_gradient = row_sum(SUM_OF_LANES(gradients), scratch) / row->count;
    }
    Real squares = 0, products = 0;
    FOR_EACH_COLUMN {
        const Real centered = ROW_VALUE - mean;
        squares += centered * centered, products += centered * (ROW_GRADIENT - mean_gradient);
    }
    const float square = row_sum(SUM_OF_LANES(squares), scratch), product = row_sum(SUM_OF_LANES(products), scratch);
#if UNIT_LENGTH
    const float magnitude = sqrt(square), factor = 1 / (magnitude < a->eps ? a->eps : magnitude);
    const float along = magnitude < a->eps ? 0 : product * factor;
#else
    const float factor = rsqrt(square / a->columns + a->eps), along = product * factor / a->columns;
#endif
    if (row->is_spare) return;
    FOR_EACH_COLUMN STORE_IN_ROW((ROW_GRADIENT - mean_gradient - (ROW_VALUE - mean) * factor * along) * factor);
}
#endif
