// For a step whose states are the rows of a table: the row that it reads, and the row that it writes.
#pragma own TableRows row_to_read table_rows

typedef struct {
    long from, to;
    // After a fault, state stays as it is.
    bool writes;
} TableRows;

// A bad index gives row 0, and `table_rows` reports it.
INLINE long row_to_read(const Args* a) {
    const long from = LOAD(FROM_TYPE, 1, a->from, 0);
    return from >= 0 && from < a->table_rows ? from : 0;
}

INLINE TableRows table_rows(const Args* a) {
    const long from = LOAD(FROM_TYPE, 1, a->from, 0), to = LOAD(TO_TYPE, 1, a->to, 0);
    const bool has_from = from >= 0 && from < a->table_rows, has_to = to >= 0 && to < a->table_rows;
    if (!has_from || !has_to) REPORT_FAULT(has_from ? to : from);
    const TableRows rows = {row_to_read(a), to, has_from && has_to && !HAS_FAULT()};
    return rows;
}
