// The usual maximum pool of f32 images, with 2 x 2 windows side by side, or with GRADIENT the gradient of its input. An
// item takes one plane, LANES windows at a time. A row's last vector overlaps the one before, so it needs no tail.
#include "lib/lanes.cl"
#include "lib/elementwise/functions.cl"

// Both columns of LANES windows.
typedef JOIN(float, TWICE_LANES) Columns;
#define LOAD_COLUMNS(from) JOIN(vload, TWICE_LANES)(0, from)

#if GRADIENT
// A window's gradient goes to the first of its greatest values, and is then used up.
INLINE Real claim(Real* unclaimed, Real value, Real greatest) {
    const Real share = ((value == greatest) | (value != value)) ? *unclaimed : (Real)0;
    *unclaimed = ((value == greatest) | (value != value)) ? (Real)0 : *unclaimed;
    return share;
}

INLINE void pool_windows(const Args* a, long corner, long window) {
    const Real greatest = JOIN(vload, LANES)(0, (global const float*)a->y + window);
    Real unclaimed = JOIN(vload, LANES)(0, (global const float*)a->g + window);
    UNROLL for (int row = 0; row < 2; ++row, corner += a->size_x) {
        const Columns x = LOAD_COLUMNS((global const float*)a->x + corner);
        Columns dx;
        dx.even = claim(&unclaimed, x.even, greatest);
        dx.odd = claim(&unclaimed, x.odd, greatest);
        JOIN(vstore, TWICE_LANES)(dx, 0, (global float*)a->dx + corner);
    }
}
#else
INLINE void pool_windows(const Args* a, long corner, long window) {
    global const float* x = (global const float*)a->x + corner;
    const Columns upper = LOAD_COLUMNS(x), lower = LOAD_COLUMNS(x + a->size_x);
    const Real greatest = greater_of(greater_of(upper.even, upper.odd), greater_of(lower.even, lower.odd));
    JOIN(vstore, LANES)(greatest, 0, (global float*)a->y + window);
}
#endif

INLINE void halving_pool(const Args* a, int group, int groups, local uchar* scratch) {
    const int rows = a->size_y / 2, columns = a->size_x / 2;
    const long pixels = (long)a->size_y * a->size_x;
    FOR_EACH_ITEM(plane) {
#if GRADIENT
        // An odd last row or column is in no window.
        if ((a->size_y | a->size_x) % 2 != 0)
            for (long i = 0; i < pixels; ++i) STORE(f32, 1, a->dx, plane * pixels + i, 0);
#endif
        for (long row = 0; row < rows; ++row)
            for (int next = 0; next < columns; next += LANES) {
                const int column = min(next, columns - LANES);
                pool_windows(a, plane * pixels + 2 * (row * a->size_x + column),
                             (plane * (long)rows + row) * columns + column);
            }
    }
}
