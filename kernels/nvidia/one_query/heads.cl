// Brings a share's heads of q to local memory, and in a step also the new key and value, through their norms and rope.
// A warp takes a head. They are the group's last warps, since the first check the pages and the index meanwhile.
#pragma own prefetch_vector prefetch_vectors has_blank keep_heads
#if TURNED
#include "lib/attention/rotation.cl"
#else
#define places_of(pair) (int2)(2 * (pair), 2 * (pair) + 1)
#endif

#define KEPT_HEADS (GROUP_HEADS + 2 * IS_STEP)
#define LANE_PAIRS CEIL_DIV(4 * PADDED_PIECES, 32)
#define FOR_EACH_PAIR UNROLL for (int i = 0, pair = LANE; i < LANE_PAIRS; ++i, pair += 32)
#define PAIR_IN(type, base, pair)                                                                  \
    ((pair) < KEY_WIDTH / 2                                                                        \
         ? (float2)(LOAD(type, 1, base, places_of(pair).x), LOAD(type, 1, base, places_of(pair).y)) \
         : (float2)0.0f)

#define WATCHED_PAIR(base, pair)                                            \
    ((pair) < KEY_WIDTH / 2                                                 \
         ? (float2)(load_watched((global const float*)(base) + places_of(pair).x), \
                    load_watched((global const float*)(base) + places_of(pair).y)) \
         : (float2)0.0f)

#define KEEP_f32(head, column, x) (((local float*)(head))[column] = (x))
#define KEEP_f16(head, column, x) (((local ushort*)(head))[column] = pack_f16(x, 0))
#define KEEP_bf16(head, column, x) (((local ushort*)(head))[column] = pack_bf16(x, 0))
#define KEEP_HEAD(type, head, factor)                                      \
    FOR_EACH_PAIR if (pair < 4 * PADDED_PIECES) {                          \
        JOIN(KEEP_, type)(head, places_of(pair).x, x[i].x * (factor));     \
        JOIN(KEEP_, type)(head, places_of(pair).y, x[i].y * (factor));     \
    }

INLINE void prefetch_vector(global const uchar* vector, int bytes) {
    if (32 * ITEM < bytes) prefetch_to_l2(vector + 32 * ITEM);
}

// The weights that streamed by since the last token have pushed these out.
INLINE void prefetch_vectors(const Args* a) {
#ifdef Q_GAIN_TYPE
    prefetch_vector(a->q_gain, KEY_WIDTH * BYTES_OF(Q_GAIN_TYPE));
#endif
#ifdef K_GAIN_TYPE
    prefetch_vector(a->k_gain, KEY_WIDTH * BYTES_OF(K_GAIN_TYPE));
#endif
#ifdef SINKS_TYPE
    prefetch_vector(a->sinks, HEADS * BYTES_OF(SINKS_TYPE));
#endif
#if TURNED
    prefetch_vector(a->frequencies, 4 * TURNED_PAIRS);
#endif
}

INLINE bool has_blank(const float2* x) {
    bool found = false;
    FOR_EACH_PAIR found |= is_blank(x[i].x) || is_blank(x[i].y);
    return found;
}

INLINE void keep_heads(const Args* a, const Share* share, local Shared* shared) {
    const int number = WARP - (WARPS - KEPT_HEADS);
    if (number < 0) return;
    const bool is_query = !IS_STEP || number < GROUP_HEADS, is_value = IS_STEP && number > GROUP_HEADS;
    global const uchar* from = a->q + VALUES_BEFORE(q, 0, share->first_head + number, 0) * BYTES_OF(Q_TYPE);
#if IS_STEP
    if (!is_query) from = (is_value ? a->new_v : a->new_k) + share->key_head * KEY_WIDTH * BYTES_OF(Q_TYPE);
#endif

    // All loads come before the first use of any.
    float2 x[LANE_PAIRS], gains[LANE_PAIRS], rotations[LANE_PAIRS];
    FOR_EACH_PAIR x[i] = WATCHES_HEADS ? WATCHED_PAIR(from, pair) : PAIR_IN(Q_TYPE, from, pair);
#ifdef Q_GAIN_TYPE
    global const uchar* gain = a->q_gain;
#if IS_STEP
    if (!is_query) gain = a->k_gain;
#endif
    FOR_EACH_PAIR gains[i] = PAIR_IN(Q_GAIN_TYPE, gain, pair);
#endif
#if TURNED
    FOR_EACH_PAIR rotations[i] = rotation_of(a, 0, pair);
#endif
    if (WATCHES_HEADS) WHILE_MISSING(has_blank(x)) FOR_EACH_PAIR x[i] = WATCHED_PAIR(from, pair);

    // A norm's factor comes last, so that the rope need not wait for it.
    float factor = 1;
#ifdef Q_GAIN_TYPE
    float squares = 0;
    FOR_EACH_PAIR squares += sum2(x[i] * x[i]), x[i] = is_value ? x[i] : x[i] * gains[i];
    squares = sum_over_lanes(squares, 1, 32);
    if (!is_value || NORMED_VALUES) factor = rsqrt(squares * (1.0f / KEY_WIDTH) + a->eps);
#endif
#if TURNED
    FOR_EACH_PAIR x[i] = is_value ? x[i] : rotated(x[i], rotations[i], pair);
#endif
    // A power of two brings q into the range of f16.
    float peak = 0;
    FOR_EACH_PAIR peak = fmax(peak, greatest2(fabs(x[i])));
    const float power = f16_scale_for(greatest_over_warp(peak));

    if (!is_query) {
        KEEP_HEAD(K_TYPE, shared->fresh[is_value], factor)
    } else if (BYTES_OF(QUERY_TYPE) == 2) {
        KEEP_HEAD(f16, shared->q[number], power)
        shared->q_factors[number] = factor * inverse_of_power(power) * (a->scale * M_LOG2E_F);
    } else {
        KEEP_HEAD(f32, shared->q[number], factor * (a->scale * M_LOG2E_F))
    }
}
