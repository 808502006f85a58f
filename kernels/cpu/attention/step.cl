// One token's work on a KV cache. A group takes one head of keys: it norms and turns q and k, writes k and v, and
// attends.
#pragma own turn norm_factor attention_step
#include "cpu/attention/one_query.cl"
#include "lib/attention/fresh.cl"
#if TURNED
#include "lib/attention/rotation.cl"

INLINE void turn(local float* head, int pair, float2 rotation) {
    const int2 places = places_of(pair);
    const float2 turned = rotated((float2)(head[places.x], head[places.y]), rotation, pair);
    head[places.x] = turned.x, head[places.y] = turned.y;
}
#endif

#ifdef Q_GAIN_TYPE
INLINE float norm_factor(const Args* a, local const Real* head, int width) {
    Real squares = 0;
    for (int c = 0; c < width / LANES; ++c) squares += head[c] * head[c];
    return rsqrt(SUM_OF_LANES(squares) / width + a->eps);
}

#define NORM_HEAD(head, type, gain)                                                                    \
    {                                                                                                  \
        const float factor = norm_factor(a, head, KEY_WIDTH);                                          \
        for (int c = 0; c < KEY_VECTORS; ++c) (head)[c] *= factor * UNALIGNED(type, gain, c * LANES); \
    }
#endif

#define WRITE_FLOATS(type, row, from, width) \
    for (int c = 0; c < (width) / LANES; ++c) STORE(type, LANES, row, c * LANES, (from)[c]);
#define WRITE_BLOCKS(name, row, from, width)                                                       \
    for (int c = 0; c < (width); c += 32) {                                                        \
        float4 values[8];                                                                          \
        UNROLL for (int j = 0; j < 8; ++j) values[j] = ((local const float4*)(from))[c / 4 + j];   \
        encode_block_##name((row) + name##_BYTES(c), values);                                      \
    }

INLINE void attention_step(const Args* a, int group, int groups, local uchar* scratch) {
    local Scratch* s = (local Scratch*)scratch;
    const long2 rows = HAS_FAULT() ? (long2)(-1) : fresh_rows(a);
    if (rows.x < 0) return;

    local Real *k = (local Real*)s->held.keys[0], *v = (local Real*)s->held.values[0];
    for (int c = 0; c < VALUE_VECTORS; ++c) v[c] = UNALIGNED(NEW_V_TYPE, a->new_v, group * VALUE_WIDTH + c * LANES);
    for (int c = 0; c < KEY_VECTORS; ++c) {
        k[c] = UNALIGNED(NEW_K_TYPE, a->new_k, group * KEY_WIDTH + c * LANES);
        for (int h = 0; h < SHARING; ++h)
            s->q[h][c] = UNALIGNED(Q_TYPE, a->q, (group * SHARING + h) * KEY_WIDTH + c * LANES);
    }
#ifdef Q_GAIN_TYPE
    NORM_HEAD(k, K_GAIN_TYPE, a->k_gain)
    for (int h = 0; h < SHARING; ++h) NORM_HEAD(s->q[h], Q_GAIN_TYPE, a->q_gain)
#endif
#if NORMED_VALUES
    const float value_factor = norm_factor(a, v, VALUE_WIDTH);
    for (int c = 0; c < VALUE_VECTORS; ++c) v[c] *= value_factor;
#endif
#if TURNED
    for (int pair = 0; pair < TURNED_PAIRS; ++pair) {
        const float2 rotation = rotation_of(a, 0, pair);
        turn((local float*)k, pair, rotation);
        for (int h = 0; h < SHARING; ++h) turn((local float*)s->q[h], pair, rotation);
    }
#endif
#if K_QUANTIZED
    WRITE_BLOCKS(K, K_ROW(0, group, rows.x), k, KEY_WIDTH)
#else
    WRITE_FLOATS(K_TYPE, K_ROW(0, group, rows.x), k, KEY_WIDTH)
#endif
#if V_QUANTIZED
    WRITE_BLOCKS(V, V_ROW(0, group, rows.y), v, VALUE_WIDTH)
#else
    WRITE_FLOATS(V_TYPE, V_ROW(0, group, rows.y), v, VALUE_WIDTH)
#endif
    attend_one_query(a, s, 0, group);
}
