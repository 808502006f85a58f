// Gives each head of x an RMS norm with a gain, and turns it into y, or with indices, into the row of y that they name.
// A warp takes HEADS_EACH heads of one token, and a lane every 32nd pair of each.
#pragma own normed_rope
#include "nvidia/ptx.cl"
#include "lib/attention/rotation.cl"
#ifdef INDICES_TYPE
#include "lib/index.cl"
#define TARGET_OF(token) (HAS_FAULT() ? -1 : checked_index(a, token))
#else
#define TARGET_OF(token) (token)
#endif

#define STEPS CEIL_DIV(WIDTH, 64)
#define FOR_EACH_PAIR UNROLL for (int step = 0, pair = LANE; step < STEPS; ++step, pair += 32) if (pair < WIDTH / 2)
#define PAIR_AT(type, base, start) \
    (float2)(LOAD(type, 1, base, (start) + places_of(pair).x), LOAD(type, 1, base, (start) + places_of(pair).y))

INLINE void normed_rope(const Args* a, int group, int groups, local uchar* scratch) {
    AWAIT_INPUTS();
    const Index bundles = CEIL_DIV(a->heads, HEADS_EACH);
    FOR_EACH_ITEM(item) {
        const int first_head = item / 32 % bundles * HEADS_EACH;
        const Index token = item / 32 / bundles;
        float2 x[HEADS_EACH][STEPS] = {0}, gains[STEPS], rotations[STEPS];
        UNROLL for (int i = 0; i < HEADS_EACH; ++i) {
            const long from = X_AT(token * a->heads + min(first_head + i, (int)a->heads - 1));
            FOR_EACH_PAIR x[i][step] = PAIR_AT(X_TYPE, a->x, from);
        }
        FOR_EACH_PAIR {
            gains[step] = PAIR_AT(GAIN_TYPE, a->gain, 0);
            rotations[step] = rotation_of(a, token % a->tokens, pair);
        }
        const long target = TARGET_OF(token);
        UNROLL for (int i = 0; i < HEADS_EACH; ++i) {
            float squares = 0;
            FOR_EACH_PAIR squares += sum2(x[i][step] * x[i][step]);
            const float factor = rsqrt(sum_over_lanes(squares, 1, 32) / WIDTH + a->eps);
            if (target < 0 || first_head + i >= a->heads) continue;
            const long to = Y_AT(target * a->heads + first_head + i);
            FOR_EACH_PAIR {
                const float2 y = rotated(x[i][step] * factor * gains[step], rotations[step], pair);
                STORE(Y_TYPE, 1, a->y, to + places_of(pair).x, y.x);
                STORE(Y_TYPE, 1, a->y, to + places_of(pair).y, y.y);
            }
        }
    }
}
