// Fills the strided y with `evaluate(a, i)`, which the including file defines first: the LANES values from position i
// on. An item computes STEPS such vectors. See `fill_launch` in ops/src/families/generic/map.hpp.
#pragma own fill

INLINE void fill(const Args* a, int group) {
#if STEPS == 1
    FOR_EACH_ITEM(vector) {
        const Filled value = evaluate(a, vector * LANES);
        STORE(Y_TYPE, LANES, a->y, Y_AT(vector * LANES), value);
    }
#else
    // With no store or branch between them, the loads are all on their way at once. One past the end is replaced by
    // the item's first, which no other item writes.
    const Index first = (Index)group * (GROUP_SIZE * STEPS) + ITEM, end = a->items;
    if (first >= end) return;
    Filled values[STEPS];
    UNROLL for (int k = 0; k < STEPS; ++k) {
        const Index vector = first + k * GROUP_SIZE;
        values[k] = evaluate(a, (vector < end ? vector : first) * LANES);
    }
    UNROLL for (int k = 0; k < STEPS; ++k) {
        const Index vector = first + k * GROUP_SIZE;
        if (vector < end) STORE(Y_TYPE, LANES, a->y, Y_AT(vector * LANES), values[k]);
    }
#endif
}
