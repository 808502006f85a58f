// Takes a head of q, or a step's new key or value, through its norm and rope. A warp has a head, and a lane some pairs.
#pragma own Head load_head norm_factor worked_head hold_queries
#if TURNED
#include "lib/attention/rotation.cl"
#else
#define places_of(pair) (int2)(2 * (pair), 2 * (pair) + 1)
#endif

#define LANE_PAIRS CEIL_DIV(KEY_WIDTH, 64)
#define FOR_EACH_PAIR UNROLL for (int i = 0, pair = LANE; i < LANE_PAIRS; ++i, pair += 32)
#define PAIR_IN(type, base, start)                                                                                 \
    (pair < KEY_WIDTH / 2                                                                                          \
         ? (float2)(LOAD(type, 1, base, start + places_of(pair).x), LOAD(type, 1, base, start + places_of(pair).y)) \
         : (float2)0.0f)
#define PACK JOIN(pack_, K_TYPE)
// `to` has 16 bits for each column.
#define STORE_PAIR(to, both) \
    ((to)[places_of(pair).x] = PACK((both).x, 0), (to)[places_of(pair).y] = PACK((both).y, 0))

// Past its width, it is zeros.
typedef struct {
    float2 pairs[LANE_PAIRS];
} Head;

INLINE Head load_head(global const uchar* base, long start) {
    Head head;
    FOR_EACH_PAIR head.pairs[i] = PAIR_IN(Q_TYPE, base, start);
    return head;
}

#ifdef Q_GAIN_TYPE
INLINE float norm_factor(const Args* a, const Head* head) {
    float squares = 0;
    FOR_EACH_PAIR squares += sum2(head->pairs[i] * head->pairs[i]);
    return rsqrt(sum_over_lanes(squares, 1, 32) * (1.0f / KEY_WIDTH) + a->eps);
}
#define GAIN_OF(name) a->name##_gain
#else
#define GAIN_OF(name) 0
#endif

INLINE Head worked_head(const Args* a, Head head, global const uchar* gain, int sequence) {
#if TURNED
    Head rotations;
    FOR_EACH_PAIR rotations.pairs[i] = rotation_of(a, sequence, pair);
#endif
#ifdef Q_GAIN_TYPE
    Head gains;
    FOR_EACH_PAIR gains.pairs[i] = PAIR_IN(Q_GAIN_TYPE, gain, 0);
    const float factor = norm_factor(a, &head);
    FOR_EACH_PAIR head.pairs[i] *= factor * gains.pairs[i];
#endif
#if TURNED
    FOR_EACH_PAIR head.pairs[i] = rotated(head.pairs[i], rotations.pairs[i], pair);
#endif
    return head;
}

// The team's warps share the bundle's heads out. A power of two brings each into the range of f16.
INLINE void hold_queries(const Args* a, const Stint* stint, local TeamMemory* memory) {
#pragma unroll 1
    for (int number = OWN_WARP; number < BUNDLE_HEADS; number += TEAM_WARPS) {
        const long start = VALUES_BEFORE(q, stint->sequence, stint->first_head + number, 0);
        const Head q = worked_head(a, load_head(a->q, start), GAIN_OF(q), stint->sequence);
        float peak = 0;
        FOR_EACH_PAIR peak = fmax(peak, greatest2(fabs(q.pairs[i])));
        const float power = f16_scale_for(greatest_over_warp(peak));
        FOR_EACH_PAIR if (pair < PADDED_WIDTH / 2) STORE_PAIR((local ushort*)memory->q[number], q.pairs[i] * power);
        memory->q_factors[number] = inverse_of_power(power) * (a->scale * M_LOG2E_F);
    }
    join_team();
}
