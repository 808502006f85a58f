// One token's work on a KV cache. Each group norms and turns its heads of q and k, and makes its own copy of the new
// key and value as the caches will hold them. One group for each head also writes those to the caches. No group reads
// them there, so none waits for another.
#define IS_STEP 1
#include "generic/attention/walk.cl"
#include "lib/attention/fresh.cl"

#if TURNED
#include "lib/attention/rotation.cl"
#else
#define places_of(pair) (int2)(2 * (pair), 2 * (pair) + 1)
#define rotation_of(a, token, pair) (float2)(1, 0)
#define rotated(x, rotation, pair) (x)
#endif

#define NEW_KEY(column) LOAD(NEW_K_TYPE, 1, a->new_k, share->key_head * KEY_WIDTH + (column))
#define NEW_VALUE(column) LOAD(NEW_V_TYPE, 1, a->new_v, share->key_head * VALUE_WIDTH + (column))

// What the norms multiply the rows of q, the key and the value by, before any gains. The last two are the same in all
// lanes.
typedef struct {
    Rows q, k, v;
} Factors;

#ifdef Q_GAIN_TYPE
#define GAIN(type, gain, column) LOAD(type, 1, a->gain, column)

INLINE Factors norm_factors(const Args* a, const Share* share, local Meeting* meeting) {
    Real q_squares = 0, k_squares = 0;
    for (int column = MEMBER; column < KEY_WIDTH; column += TEAM_SIZE) {
        const Real q = q_column(a, share, column), k = NEW_KEY(column);
        q_squares += q * q, k_squares += k * k;
    }
    Factors factors;
    factors.q.all = rsqrt(fold_sum(q_squares, 1, TEAM_SIZE, meeting) / KEY_WIDTH + a->eps);
    factors.k.all = rsqrt(fold_sum(k_squares, 1, TEAM_SIZE, meeting) / KEY_WIDTH + a->eps);
    factors.v.all = 1;
#if NORMED_VALUES
    Real v_squares = 0;
    for (int column = MEMBER; column < VALUE_WIDTH; column += TEAM_SIZE)
        v_squares += NEW_VALUE(column) * NEW_VALUE(column);
    factors.v.all = rsqrt(fold_sum(v_squares, 1, TEAM_SIZE, meeting) / VALUE_WIDTH + a->eps);
#endif
    return factors;
}
#else
#define GAIN(type, gain, column) 1.0f
INLINE Factors norm_factors(const Args* a, const Share* share, local Meeting* meeting) {
    Factors factors;
    factors.q.all = factors.k.all = factors.v.all = 1;
    return factors;
}
#endif

// Leaves q and the new key in local memory.
INLINE void turn_heads(const Args* a, const Share* share, local Scratch* s) {
    const Factors factors = norm_factors(a, share, &s->meeting);
    for (int pair = ITEM; pair < KEY_WIDTH / 2; pair += GROUP_SIZE) {
        const int2 at = places_of(pair);
        const float2 rotation = rotation_of(a, 0, pair);
        Rows x = {q_column(a, share, at.x) * factors.q.all * GAIN(Q_GAIN_TYPE, q_gain, at.x)},
             y = {q_column(a, share, at.y) * factors.q.all * GAIN(Q_GAIN_TYPE, q_gain, at.y)};
        FOR_EACH_ROW(i) {
            const float2 q = rotated((float2)(x.each[i], y.each[i]), rotation, pair);
            x.each[i] = q.x, y.each[i] = q.y;
        }
        s->q[Q_PLACE(at.x)] = x.all, s->q[Q_PLACE(at.y)] = y.all;

        const float2 gains = {GAIN(K_GAIN_TYPE, k_gain, at.x), GAIN(K_GAIN_TYPE, k_gain, at.y)};
        const float2 normed = (float2)(NEW_KEY(at.x), NEW_KEY(at.y)) * factors.k.each[0] * gains;
        const float2 k = rotated(normed, rotation, pair);
        s->fresh_key[at.x] = k.x, s->fresh_key[at.y] = k.y;
    }
    for (int column = ITEM; column < VALUE_WIDTH; column += GROUP_SIZE)
        s->fresh_value[column] = NEW_VALUE(column) * factors.v.each[0];
}

// The group writes one head of k or v.
#define WRITE_FLOATS(name, to, from, width) \
    for (int column = ITEM; column < (width); column += GROUP_SIZE) STORE(name##_TYPE, 1, to, column, (from)[column]);
#define WRITE_BLOCKS(name, to, from, width)                                      \
    for (int start = 32 * ITEM; start < (width); start += 32 * GROUP_SIZE) {     \
        float4 block[8];                                                         \
        UNROLL for (int j = 0; j < 8; ++j) block[j] = vload4(j, (from) + start); \
        encode_block_##name((to) + name##_BYTES(start), block);                  \
    }

INLINE void write_heads(local const Scratch* s, global uchar* key, global uchar* value) {
#if K_QUANTIZED
    WRITE_BLOCKS(K, key, s->fresh_key, KEY_WIDTH)
#else
    WRITE_FLOATS(K, key, s->fresh_key, KEY_WIDTH)
#endif
#if V_QUANTIZED
    WRITE_BLOCKS(V, value, s->fresh_value, VALUE_WIDTH)
#else
    WRITE_FLOATS(V, value, s->fresh_value, VALUE_WIDTH)
#endif
}

INLINE void attention_step(const Args* a, int group, int groups, local uchar* scratch) {
    local Scratch* s = (local Scratch*)scratch;
    Share share = locate_share(a, group);
    // Another group may report a fault at any time, so no item leaves because of one: the others would wait for it.
    share.fresh_rows = HAS_FAULT() ? (long2)(-1) : fresh_rows(a);
    share.fresh_key = a->copies + (long)group * (KEY_COPY_BYTES + VALUE_COPY_BYTES);
    share.fresh_value = share.fresh_key + KEY_COPY_BYTES;
    turn_heads(a, &share, s);
    barrier(CLK_LOCAL_MEM_FENCE);

    const bool writes_caches = share.split == 0 && share.first_row == 0 && share.fresh_rows.x >= 0;
    UNROLL_BY(1) for (int to_caches = 0; to_caches <= writes_caches; ++to_caches)
        write_heads(s, to_caches ? K_ROW(0, share.key_head, share.fresh_rows.x) : share.fresh_key,
                    to_caches ? V_ROW(0, share.key_head, share.fresh_rows.y) : share.fresh_value);
    Softmax softmax;
    attend_share(a, group, &share, s, 1, &softmax);
}
