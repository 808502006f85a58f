// Attention by sub-groups. Each brings its rows of q into local memory, and share.cl does the rest.
#define KEYS_TYPE K_TYPE
#define VALUES_TYPE V_TYPE
#include "lib/attention/cache.cl"
#include "sub_group/share.cl"
#include "lib/attention/mend.cl"

INLINE void attend(const Args* a, int group, int groups, local uchar* scratch) {
    local Scratch* own = (local Scratch*)scratch + SUB_GROUP;
    const Share share = locate_share(a, group);
#define START(x, head) (share.batch * a->x##_batch + (head) * (long)a->x##_head)
    FOR_EACH_ROW(i) {
        const int row = share.first_row + i;
        const long start = START(q, head_of(a, &share, row)) + query_of(a, row) * (long)a->q_token;
        for (int column = LANE; column < KEY_WIDTH; column += SUB_GROUP_SIZE)
            ((local float*)own->q)[column * LANES + i] = LOAD(Q_TYPE, 1, a->q, start + column);
    }
    sub_group_barrier(CLK_LOCAL_MEM_FENCE);

    const Head keys = {a->k + START(k, share.key_head) * BYTES_OF(K_TYPE), a->k_token},
               values = {a->v + START(v, share.key_head) * BYTES_OF(V_TYPE), a->v_token};
    const Outcome outcome = attend_share(a, &share, keys, values, own);

    const int spoiled_rows =
        outcome.is_finite || TEAM != 0 ? 0 : min(LANES, (int)a->queries * SHARING - share.first_row);
    NOT_UNROLLED for (int i = 0; i < spoiled_rows; ++i) {
        const int row = share.first_row + i;
        const Walk walk = {share.batch, query_of(a, row), head_of(a, &share, row), share.length,
                           share.begin, share.end,        share.split == 0};
        const float factor = SPLIT ? SUM_OF_LANES(LANE_NUMBERS == i ? outcome.totals : (Real)0) : 1;
        mend(a, &walk, (Columns){COLUMN(0), 4, 4 * TEAM_SIZE, VALUE_WIDTH}, y_of(a, &share, row), factor);
    }
}
