// One token's work on a KV cache. A group takes one head of keys: it norms and turns q and k, writes k and v, and
// attends.
#pragma own turn norm_factor attention_step
#define KEY_WIDTH WIDTH
#define VALUE_WIDTH WIDTH
#include "cpu/attention/one_query.cl"
#include "lib/index.cl"
#if TURNED
#include "lib/attention/rotation.cl"

INLINE void turn(local float* head, int pair, float2 rotation) {
    const int2 places = places_of(pair);
    const float2 turned = rotated((float2)(head[places.x], head[places.y]), rotation, pair);
    head[places.x] = turned.x, head[places.y] = turned.y;
}
#endif

#ifdef Q_GAIN_TYPE
INLINE float norm_factor(const Args* a, local const Real* head) {
    Real squares = 0;
    for (int c = 0; c < KEY_VECTORS; ++c) squares += head[c] * head[c];
    return rsqrt(SUM_OF_LANES(squares) / WIDTH + a->eps);
}

#define NORM_HEAD(head, type, gain)                                                                    \
    {                                                                                                  \
        const float factor = norm_factor(a, head);                                                     \
        for (int c = 0; c < KEY_VECTORS; ++c) (head)[c] *= factor * UNALIGNED(type, gain, c * LANES); \
    }
#endif

INLINE void attention_step(const Args* a, int group, int groups, local uchar* scratch) {
    local Scratch* s = (local Scratch*)scratch;
    const long row = HAS_FAULT() ? -1 : checked_index(a, 0);
    if (row < 0) return;

    local Real* k = s->held.keys[0];
    for (int c = 0; c < KEY_VECTORS; ++c) {
        k[c] = UNALIGNED(K_TYPE, a->k, group * WIDTH + c * LANES);
        for (int h = 0; h < SHARING; ++h)
            s->q[h][c] = UNALIGNED(Q_TYPE, a->q, (group * SHARING + h) * WIDTH + c * LANES);
    }
#ifdef Q_GAIN_TYPE
    NORM_HEAD(k, K_GAIN_TYPE, a->k_gain)
    for (int h = 0; h < SHARING; ++h) NORM_HEAD(s->q[h], Q_GAIN_TYPE, a->q_gain)
#endif
#if TURNED
    for (int pair = 0; pair < TURNED_PAIRS; ++pair) {
        const float2 rotation = rotation_of(a, 0, pair);
        turn((local float*)k, pair, rotation);
        for (int h = 0; h < SHARING; ++h) turn((local float*)s->q[h], pair, rotation);
    }
#endif
    for (int c = 0; c < KEY_VECTORS; ++c) {
        const long at = (row * KEY_HEADS + group) * WIDTH + c * LANES;
        const Real v = UNALIGNED(V_TYPE, a->v, group * WIDTH + c * LANES);
        STORE(KEY_CACHE_TYPE, LANES, a->key_cache, at, k[c]);
        STORE(VALUE_CACHE_TYPE, LANES, a->value_cache, at, v);
    }

    const int bytes = WIDTH * BYTES_OF(KEY_CACHE_TYPE), step = KEY_HEADS * bytes;
    const Head head = {a->key_cache + group * bytes, a->value_cache + group * bytes, step, step};
    attend_one_query(a, s, &head, group * SHARING, a->keys, (global float*)a->y + group * SHARING * WIDTH);
}
