// rows[i] = table[indices[i]], or the other way round with SCATTER. An item moves LANES values.
#pragma own move_rows
#include "lib/lanes.cl"
#include "lib/index.cl"

INLINE void move_rows(const Args* a, int group, int groups, local uchar* scratch) {
    AWAIT_INPUTS();
    if (SCATTER && HAS_FAULT()) return;
    const Index columns = a->columns;
    FOR_EACH_ITEM(vector) {
        const Index i = vector * LANES;
#if SCATTER
        // Loaded first, the value is on its way together with the index.
        const Real value = VECTOR(ROWS_TYPE, a->rows, ROWS_AT(i));
#endif
        const long index = batched_index(a, i / columns), in_table = index * columns + i % columns;
        if (index < 0) continue;
#if SCATTER
        STORE(TABLE_TYPE, LANES, a->table, TABLE_AT(in_table), value);
#else
        const Real value = VECTOR(TABLE_TYPE, a->table, TABLE_AT(in_table));
        STORE(ROWS_TYPE, LANES, a->rows, ROWS_AT(i), value);
#endif
    }
}
