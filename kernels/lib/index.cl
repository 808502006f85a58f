#pragma own checked_index batched_index
#ifdef INDICES_TYPE
// Index i of a->indices if it is a row of the table. Otherwise it is reported, and the result is negative, as it is
// for a row that a later one replaces.
INLINE long checked_index(const Args* a, long i) {
    const long index = LOAD(INDICES_TYPE, 1, a->indices, INDICES_AT(i));
#if SKIPS_SUPERSEDED
    if (a->superseded[i]) return -1;
#endif
    if (index >= 0 && index < a->table_rows) return index;
    REPORT_FAULT(index);
    return -1;
}

// As `checked_index`, but with BATCHED each run of a->batch_indices indices has its own table, after those before.
INLINE long batched_index(const Args* a, long i) {
    const long index = checked_index(a, i);
#if BATCHED
    if (index >= 0) return i / a->batch_indices * a->table_rows + index;
#endif
    return index;
}

// Where an index names a->inner_rows rows of a matrix: the one that goes with row i of the result, or a negative one.
#define table_row(a, i) (batched_index(a, (i) / a->inner_rows) * a->inner_rows + (i) % a->inner_rows)
#else
#define table_row(a, i) (i)
#endif
