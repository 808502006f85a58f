// Decodes rows of a matrix: those that a->indices names, or all. PARTS neighbouring items share a group, so that
// their stores lie side by side.
#pragma own decode_rows
#if TILE_ROWS && GROUP_SIZE > 1
#define CODEBOOK_SPACE global
#endif
#include "lib/lanes.cl"
#include "formats/matrix.cl"
#include "lib/index.cl"

INLINE void decode_rows(const Args* a, int group, int groups, local uchar* scratch) {
    AWAIT_INPUTS();
    const Index row_groups = CEIL_DIV(a->columns, 32);
    FOR_EACH_ITEM(item) {
        const Index row = item / PARTS / row_groups, index = item / PARTS % row_groups;
        const int part = item % PARTS;
        const long source = table_row(a, row);
        if (source < 0) continue;
        Group values = load_group(a->table, source, index, a->columns);
        USE_CODEBOOK(values, a->table - CODEBOOK_BYTES);
        UNROLL for (int i = 0; i < 8; i += PARTS) {
            // A run-time index would move the group out of registers. Oclgrind gets `?:` wrong here.
            float4 four = decode4(&values, i);
            UNROLL for (int other = 1; other < PARTS; ++other)
                four = select(four, decode4(&values, i + other), (int4)other == (int4)part);
            const long column = index * 32L + 4 * (i + part), at = (long)row * a->columns + column;
            if (a->columns % 4 == 0) {
                if (column < a->columns) STORE(Y_TYPE, 4, a->y, at, four);
            } else {
                const float each[4] = {four.x, four.y, four.z, four.w};
                UNROLL for (int j = 0; j < 4; ++j)
                    if (column + j < a->columns) STORE(Y_TYPE, 1, a->y, at + j, each[j]);
            }
        }
    }
}
