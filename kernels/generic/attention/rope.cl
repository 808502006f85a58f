// Turns the heads of x into y, or with indices, into the rows of y that they name.
// An item takes one pair in HEADS_EACH heads of one token.
#pragma own rope
#include "lib/lanes.cl"
#include "lib/attention/rotation.cl"
#ifdef INDICES_TYPE
#include "lib/index.cl"
#define TARGET_OF(token) (HAS_FAULT() ? -1 : checked_index(a, token))
#else
#define TARGET_OF(token) (token)
#endif
// A load cannot pass a store that might change it, and a GPU would wait for each in turn.
#define HEADS_AT_ONCE (GROUP_SIZE > 1 ? HEADS_EACH : 1)

INLINE void rope(const Args* a, int group, int groups, local uchar* scratch) {
    AWAIT_INPUTS();
    const Index bundles = CEIL_DIV(a->heads, HEADS_EACH);
    FOR_EACH_ITEM(item) {
        const int pair = item % (WIDTH / 2), first_head = item / (WIDTH / 2) % bundles * HEADS_EACH;
        const Index token = item / (WIDTH / 2) / bundles;
        const long target = TARGET_OF(token);
        const float2 rotation = rotation_of(a, token % a->tokens, pair);
        const int2 places = places_of(pair);
        const int end = min(first_head + HEADS_EACH, (int)a->heads);
        for (int head = first_head; head < end; head += HEADS_AT_ONCE) {
            float2 x[HEADS_AT_ONCE];
            UNROLL for (int i = 0; i < HEADS_AT_ONCE; ++i) {
                const long from = X_AT(token * a->heads + min(head + i, end - 1));
                x[i] = (float2)(LOAD(X_TYPE, 1, a->x, from + places.x), LOAD(X_TYPE, 1, a->x, from + places.y));
            }
            UNROLL for (int i = 0; i < HEADS_AT_ONCE; ++i) {
                if (target < 0 || head + i >= end) continue;
                const long to = Y_AT(target * a->heads + head + i);
                const float2 y = rotated(x[i], rotation, pair);
                STORE(Y_TYPE, 1, a->y, to + places.x, y.x);
                STORE(Y_TYPE, 1, a->y, to + places.y, y.y);
            }
        }
    }
}
