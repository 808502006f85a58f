// The options that every attention kernel shares: which keys a query sees, and what becomes of their scores. An option
// that a call lacks leaves no code. Positions and scores may be vectors. A `unit` is what a score of 1 is kept as,
// which is log2(e) in a kernel that works in base 2.
#pragma own safe_length check_length length_of with_mask softmax_start
#include "lib/common.cl"

// The keys of one sequence. Its last query has the position of the last of them.
#ifdef LENGTHS_TYPE
#define GIVEN_LENGTH LOAD(i32, 1, a->lengths, batch)
INLINE int safe_length(const Args* a, long batch) { return clamp(GIVEN_LENGTH, 0, (int)a->keys); }
INLINE void check_length(const Args* a, long batch) {
    if (safe_length(a, batch) != GIVEN_LENGTH) REPORT_FAULT(GIVEN_LENGTH);
}
#else
INLINE int safe_length(const Args* a, long batch) { return a->keys; }
INLINE void check_length(const Args* a, long batch) {}
#endif
INLINE int length_of(const Args* a, long batch) { return check_length(a, batch), safe_length(a, batch); }

// A query sees the keys from FIRST_SEEN up to END_SEEN, which may lie before it. Both rise with the position.
#if WINDOWED
#define FIRST_SEEN(position) max((position) - a->window + 1, 0)
#else
#define FIRST_SEEN(position) 0
#endif
#if CAUSAL
#define END_SEEN(position, length) ((position) + 1)
#elif WINDOWED
#define END_SEEN(position, length) min((position) + a->window, length)
#else
#define END_SEEN(position, length) (length)
#endif
#define SEES(position, key, length) (((key) >= FIRST_SEEN(position)) & ((key) < END_SEEN(position, length)))

#if SOFT_CAPPED
#define CAPPED(score, unit) (a->soft_cap * (unit) * tanh((score) * (1 / (a->soft_cap * (unit)))))
#else
#define CAPPED(score, unit) (score)
#endif

#ifdef MASK_TYPE
// A mask of -inf hides a key whatever its score.
INLINE float with_mask(float score, float mask) { return mask == -INFINITY ? mask : score + mask; }
#define MASKED(score, batch, head, query, key)   \
    with_mask(score, LOAD(MASK_TYPE, 1, a->mask, \
                          MASK_AT(((batch) * HEADS + (head)) * a->queries + (query)) + (key) * MASK_STEP))
#else
#define MASKED(score, batch, head, query, key) (score)
#endif

// `distance` is the query's position less the key's, as a float.
#ifdef SLOPES_TYPE
#define SLOPE_OF(head) LOAD(SLOPES_TYPE, 1, a->slopes, head)
#define SLOPED(score, slope, distance) ((score) - (slope) * fabs(distance))
#else
#define SLOPE_OF(head) 0.0f
#define SLOPED(score, slope, distance) (score)
#endif

// The peak and the total with which a running softmax starts. Of all the parts of a row that are joined later, one
// `takes_sink`. A peak above -inf keeps a row that sees no key from subtracting infinities.
INLINE float2 softmax_start(const Args* a, int head, bool takes_sink, float unit) {
#ifdef SINKS_TYPE
    const float sink = LOAD(SINKS_TYPE, 1, a->sinks, head) * unit;
    if (takes_sink && sink != -INFINITY) return (float2)(sink, 1);
#endif
    return (float2)(-FLT_MAX, 0);
}
