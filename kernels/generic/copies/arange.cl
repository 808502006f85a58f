// y[i] = begin + i * step. An item computes single values.
#include "lib/lanes.cl"

INLINE Real evaluate(const Args* a, Index i) { return (Real)i * a->step + a->begin; }
#include "generic/elementwise/fill.cl"

INLINE void arange(const Args* a, int group, int groups, local uchar* scratch) { fill(a, group); }
