// Comes before a step of several sequences on one table of states, so that the step may take them in any order. A group
// takes a sequence. If another sequence writes the row that it reads, the group sets a copy of that row aside.
#include "lib/common.cl"
#include "generic/recurrent/table.cl"

INLINE void sort_out_rows(const Args* a, int group, int groups, local uchar* scratch) {
    TableRows rows = table_rows_of(a, group);
    for (int other = 0; other < a->sequences; ++other) {
        const long to = LOAD(TO_TYPE, 1, a->to, other);
        rows.is_set_aside |= other != group && to == rows.from;
        rows.writes &= other <= group || to != rows.to;
    }
    if (ITEM == 0) ((global TableRows*)a->sorted_rows)[group] = rows;
    if (!rows.is_set_aside) return;
    for (long i = ITEM; i < a->row_values; i += GROUP_SIZE) {
        const float value = LOAD(STATE_TYPE, 1, a->state, rows.from * a->row_values + i);
        STORE(STATE_TYPE, 1, a->aside, group * (long)a->row_values + i, value);
    }
}
