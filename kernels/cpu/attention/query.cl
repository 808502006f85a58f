// Attention for a lone query. A group takes one head of keys in one batch.
#pragma own attend_query
#include "cpu/attention/one_query.cl"

INLINE void attend_query(const Args* a, int group, int groups, local uchar* scratch) {
    local Scratch* s = (local Scratch*)scratch;
    const long batch = group / KEY_HEADS, key_head = group % KEY_HEADS;
    for (int h = 0; h < SHARING; ++h) {
        const long at = batch * a->q_batch + (key_head * SHARING + h) * a->q_head;
        for (int c = 0; c < KEY_VECTORS; ++c) s->q[h][c] = UNALIGNED(Q_TYPE, a->q, at + c * LANES);
    }
    const Head head = HEAD_OF_OPERANDS(batch, key_head);
    global float* y = (global float*)a->y + (long)group * SHARING * VALUE_WIDTH;
    attend_one_query(a, s, &head, key_head * SHARING, length_of(a, batch), y);
}
