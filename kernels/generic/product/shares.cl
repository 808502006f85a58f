// What the kernels that choose experts have in common: the order of a token's scores, and the shares of the USED best.
#pragma own score_of rank_of_expert exponential_from store_choices
#include "generic/sorting/rank.cl"

// Below that of any score.
#define NO_RANK INT_MIN

INLINE float score_of(const Args* a, long token, int expert) {
    return LOAD(f32, 1, a->scores, token * EXPERTS + expert);
}

// Past the last expert, the score does not matter.
INLINE int rank_of_expert(const Args* a, int expert, float score) {
#if BIASED_CHOICE
    score += LOAD(f32, 1, a->choice_bias, min(expert, EXPERTS - 1));
#endif
    return expert < EXPERTS ? rank_of(score) : NO_RANK;
}

// A softmax of nothing but minus infinity gives zeros.
INLINE float exponential_from(float peak, float x) { return exp(x - fmax(peak, -FLT_MAX)); }
#define PROBABILITY(exponential, total) ((total) == 0 ? 0 : (exponential) / (total))

// Stores a token's choices `first`, `first + step` and so on. `chosen` has its experts, from the best on.
INLINE void store_choices(const Args* a, long token, local const int* chosen, int first, int step) {
    if (first >= USED) return;
#if SOFTMAX_OF_SCORES
    const float best = score_of(a, token, chosen[0]);
    float all = 0;
    for (int expert = 0; expert < EXPERTS; ++expert) all += exponential_from(best, score_of(a, token, expert));
#define PLAIN_SHARE(i) PROBABILITY(exponential_from(best, score_of(a, token, chosen[i])), all)
#else
#define PLAIN_SHARE(i) score_of(a, token, chosen[i])
#endif
    float peak = -INFINITY, total = 0;
    if (SOFTMAX_OF_SHARES)
        for (int i = 0; i < USED; ++i) peak = fmax(peak, PLAIN_SHARE(i));
    if (SOFTMAX_OF_SHARES || DIVIDED_SHARES)
        for (int i = 0; i < USED; ++i)
            total += SOFTMAX_OF_SHARES ? exponential_from(peak, PLAIN_SHARE(i)) : PLAIN_SHARE(i);

    for (int i = first; i < USED; i += step) {
        float share = PLAIN_SHARE(i);
#if SOFTMAX_OF_SHARES
        share = PROBABILITY(exponential_from(peak, share), total);
#elif DIVIDED_SHARES
        share /= total + a->division_eps;
#endif
#if SCALED_SHARES
        share *= LOAD(f32, 1, a->share_scales, chosen[i]);
#endif
        ((global int*)a->ids)[token * USED + i] = chosen[i];
        STORE(f32, 1, a->shares, token * USED + i, share * a->share_factor);
    }
}
