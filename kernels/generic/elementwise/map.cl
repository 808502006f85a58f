// y = EXPRESSION of broadcast, strided inputs. An item computes vectors of LANES neighbouring values.
#pragma own evaluate map
#include "lib/lanes.cl"
#include "lib/elementwise/functions.cl"
#include "generic/elementwise/inputs.cl"

INLINE Filled evaluate(const Args* a, Index i) { EXPRESSION }
#include "generic/elementwise/fill.cl"

INLINE void map(const Args* a, int group, int groups, local uchar* scratch) {
    AWAIT_INPUTS();
#ifdef WRITES_STATE
    if (HAS_FAULT()) return;
#endif
    fill(a, group);
}
