// For a step whose states are the rows of a table: the row that a sequence reads, and the row that it writes.
#pragma own TableRows row_to_read table_rows_of table_rows rows_for_step

typedef struct {
    long from, to;
    // After a fault, state stays as it is. The other is sort_out_rows.cl's.
    int writes, is_set_aside;
} TableRows;

// Of the first sequence. A bad index gives row 0, and `table_rows_of` reports it.
INLINE long row_to_read(const Args* a) {
    const long from = LOAD(FROM_TYPE, 1, a->from, 0);
    return from >= 0 && from < a->table_rows ? from : 0;
}

INLINE TableRows table_rows_of(const Args* a, int sequence) {
    const long from = LOAD(FROM_TYPE, 1, a->from, sequence), to = LOAD(TO_TYPE, 1, a->to, sequence);
    const bool has_from = from >= 0 && from < a->table_rows, has_to = to >= 0 && to < a->table_rows;
    if (!has_from || !has_to) REPORT_FAULT(has_from ? to : from);
    const TableRows rows = {has_from ? from : 0, to, has_from && has_to && !HAS_FAULT(), false};
    return rows;
}

// Of the only sequence.
INLINE TableRows table_rows(const Args* a) { return table_rows_of(a, 0); }

// A step finds a sequence's old state in row `from` of OLD_STATES(rows).
#if SORTED_OUT
#define OLD_STATES(rows) ((rows).is_set_aside ? a->aside : a->state)
INLINE TableRows rows_for_step(const Args* a, int sequence) {
    TableRows rows = ((global const TableRows*)a->sorted_rows)[sequence];
    rows.from = rows.is_set_aside ? sequence : rows.from;
    rows.writes = rows.writes && !HAS_FAULT();
    return rows;
}
#else
#define OLD_STATES(rows) a->state
INLINE TableRows rows_for_step(const Args* a, int sequence) { return table_rows(a); }
#endif
