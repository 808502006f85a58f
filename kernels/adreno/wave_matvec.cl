// A product for few tokens, on weights in buffers. A group is one wave, and makes eight results of one token: four rows
// of each band. A lane reads one row of both, and takes turns along it with the others that have that row.
#include "lib/sub_groups.cl"
#include "adreno/weights.cl"
#include "adreno/token.cl"

#define ROW_LANES (SUB_GROUP_SIZE / BAND_ROWS)

INLINE void wave_matvec(const Args* a, int group, int groups, local uchar* scratch) {
    const int number = group % a->tokens, expert = expert_at(a, number);
    if (expert < 0) return;
    const Pair pair = locate_pair(a, group / a->tokens);
    const Token token = measure_token(a, number);
    // In the GPUs' tiles, four groups of a row and then those of the next rows are neighbours.
    const int row = LANE / 4 % BAND_ROWS, turn = LANE / (4 * BAND_ROWS) * 4 + LANE % 4;

    float2 sums = 0;
    for (int index = turn; index < COLUMN_GROUPS; index += ROW_LANES) {
        const Group upper = BAND_GROUP(&pair, expert, 0, row, index),
                    lower = BAND_GROUP(&pair, expert, 1, row, index);
        UNROLL for (int i = 0; i < 8; ++i)
            sums = add_products(sums, decode4(&upper, i), decode4(&lower, i),
                                token_values(a, &token, 32 * index + 4 * i));
    }

    float2 result = 0;
    UNROLL for (int i = 0; i < BAND_ROWS; ++i) {
        const float2 part = row == i ? sums : (float2)0;
        const float2 total = (float2)(sub_group_reduce_add(part.x), sub_group_reduce_add(part.y));
        if (LANE == i) result = total;
    }
    if (LANE < BAND_ROWS) store_pair(&pair, number, LANE, result.x, result.y);
}
