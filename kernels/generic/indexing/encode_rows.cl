// Rounds rows of floats to blocks: into the rows of a table that a->indices names, or into all. An item takes one
// block.
#include "lib/lanes.cl"
#include FORMAT_FILE
#include "formats/encode.cl"
#include "lib/index.cl"

INLINE void encode_rows(const Args* a, int group, int groups, local uchar* scratch) {
#ifdef INDICES_TYPE
    if (HAS_FAULT()) return;
#endif
    const Index row_blocks = a->columns / 32;
    FOR_EACH_ITEM(item) {
        const Index row = item / row_blocks, column = item % row_blocks * 32;
        const long target = table_row(a, row);
        if (target < 0) continue;
        float4 x[8];
#if ALIGNED
        FOR_EACH_FOUR(i) x[i] = LOAD(ROWS_TYPE, 4, a->rows, ROWS_AT(item * 32) + 4 * i);
#else
#define VALUE(j) LOAD(ROWS_TYPE, 1, a->rows, ROWS_AT(item * 32 + 4 * i + j))
        FOR_EACH_FOUR(i) x[i] = (float4)(VALUE(0), VALUE(1), VALUE(2), VALUE(3));
#endif
        encode_block(a->table + (ulong)(TABLE_AT(target) + column) / 32 * BLOCK_BYTES, x);
    }
}
