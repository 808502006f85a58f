// y[i] = x at position i, but for one axis, where it is at indices[i]. An item moves single values.
#include "lib/lanes.cl"

INLINE Real evaluate(const Args* a, Index i) {
    const long index = LOAD(INDICES_TYPE, 1, a->indices, INDICES_AT(i));
    if (index >= 0 && index < a->extent) return VECTOR(X_TYPE, a->x, X_AT(i) + index * a->step);
    REPORT_FAULT(index);
    return 0;
}
#include "generic/elementwise/fill.cl"

INLINE void gather(const Args* a, int group, int groups, local uchar* scratch) { fill(a, group); }
