// As generic/attention/rope.cl, for a CPU. An item takes one token: it finds all its rotations, and turns each head by
// vectors.
#pragma own rope
#include "cpu/runs.cl"
#include "lib/attention/rotation.cl"
#include "lib/index.cl"

// A value becomes itself times its cosine, plus its partner times its sine. With NEOX, a vector's partners are another
// vector, and otherwise its own lanes' neighbours.
#define SPAN (NEOX ? TURNED_PAIRS : 2 * TURNED_PAIRS)
#define FOR_EACH_RUN(first, end) \
    UNROLL for (int column = first, count; count = min(LANES, end - column), column < end; column += LANES)

INLINE void rope(const Args* a, int group, int groups, local uchar* scratch) {
    FOR_EACH_ITEM(token) {
#ifdef INDICES_TYPE
        const long target = HAS_FAULT() ? -1 : checked_index(a, token);
        if (target < 0) continue;
#else
        const long target = token;
#endif
        const long place = token % a->tokens;
        float cosines[SPAN + LANES] = {0}, sines[SPAN + LANES] = {0};
        for (int pair = 0; pair < TURNED_PAIRS; ++pair) {
            const float2 rotation = rotation_of(a, place, pair);
            if (NEOX) cosines[pair] = rotation.x, sines[pair] = rotation.y;
            if (!NEOX) cosines[2 * pair] = cosines[2 * pair + 1] = rotation.x;
            if (!NEOX) sines[2 * pair] = -rotation.y, sines[2 * pair + 1] = rotation.y;
        }
        for (int head = 0; head < a->heads; ++head) {
            const long from = X_AT(token * a->heads + head), to = Y_AT(target * a->heads + head);
            FOR_EACH_RUN(0, SPAN) {
                const Real x = RUN(X_TYPE, a->x, from + column);
                const Real cosine = vload16(0, cosines + column), sine = vload16(0, sines + column);
#if NEOX
                const Real partner = RUN(X_TYPE, a->x, from + SPAN + column);
                STORE_RUN(to + column, false, x * cosine - partner * sine);
                STORE_RUN(to + SPAN + column, false, partner * cosine + x * sine);
#else
                STORE_RUN(to + column, false, x * cosine + x.s1032547698badcfe * sine);
#endif
            }
            FOR_EACH_RUN(2 * TURNED_PAIRS, WIDTH) STORE_RUN(to + column, false, RUN(X_TYPE, a->x, from + column));
        }
    }
}
