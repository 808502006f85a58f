// A group draws an index from one row of logits, in a few passes over the row and with no sort.
//
// A logit's *depth* is how far its probability lies below the greatest, in 2^-25 of a halving. Its *weight* is that
// probability as an integer, where the greatest is 2^31. Sums of integers do not depend on their order, so items can
// add them to shared bins. Top-k and top-p each find the depth at which they cut the row, a digit in each pass.
#include "lib/lanes.cl"
#include "lib/elementwise/transcendental.cl"
#include "lib/rows/reduce.cl"
#include "generic/sorting/rank.cl"

#define HALVING 0x1p25f
#define DEPTH_BITS 30
#define DIGIT_BITS 10
// The bins are searched as FAN runs of FAN.
#define FAN 32
#define BINS (FAN * FAN)
#define TEAM (GROUP_SIZE < FAN ? GROUP_SIZE : FAN)
#define SETTING(name, NAME) LOAD(f32, 1, a->name, NAME##_AT(group))

typedef struct {
    global const uchar* logits;
    float peak, depth_of_unit;
    // The greatest depth that is kept.
    uint cut;
} Row;

typedef struct {
    // The low and the high word of each sum, since only words have atomics everywhere.
    uint bins[BINS][2];
    ulong runs[FAN];
} Tally;

// Visits every `step`-th logit, with BATCH loads under way at once. Those past the end are -inf.
#define FOR_EACH_LOGIT(row, begin, end, step, visit)                                                      \
    for (int first = (begin); first < (end); first += BATCH * (step)) {                                   \
        float batch[BATCH];                                                                               \
        UNROLL for (int k = 0, at = first; k < BATCH; ++k, at += (step))                                  \
            batch[k] = at < (end) ? LOAD(LOGITS_TYPE, 1, (row)->logits, at) : -INFINITY;                  \
        UNROLL for (int k = 0, at = first; k < BATCH; ++k, at += (step)) {                                \
            const float logit = batch[k];                                                                 \
            visit;                                                                                        \
        }                                                                                                 \
    }

// NaN counts as the greatest.
INLINE int first_greatest(const Args* a, const Row* row, local ulong* slots) {
    float greatest = -INFINITY;
    int place = 0;
    FOR_EACH_LOGIT(row, ITEM, a->choices, GROUP_SIZE, {
        if (logit > greatest || isnan(logit)) (greatest = logit, place = at);
    })
    ulong key = upsample((uint)rank_of(greatest) ^ 0x80000000u, ~(uint)place);
    GROUP_REDUCE(key, max, slots)
    return ~(uint)key;
}

INLINE uint depth_of(const Row* row, float logit) {
    return convert_uint(fmin((row->peak - logit) * row->depth_of_unit, (float)(1 << DEPTH_BITS)));
}

INLINE uint weight_of(const Row* row, uint depth) {
    return depth <= row->cut ? convert_uint(0x1p31f * exp(convert_float(depth) * (-M_LN2_F / HALVING)) + 0.5f) : 0;
}

// Of a share from 0 to 1. It stays below the total.
INLINE ulong share_of(ulong total, float share) {
    return mul_hi(total, upsample(convert_uint(fmin(fmax(share, 0.0f), 0x1.fffffep-1f) * 0x1p32f), 0u));
}

INLINE void clear_bins(local Tally* tally, int count) {
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int bin = ITEM; bin < count; bin += GROUP_SIZE) tally->bins[bin][0] = tally->bins[bin][1] = 0;
    barrier(CLK_LOCAL_MEM_FENCE);
}

INLINE ulong sum_in(local const Tally* tally, int bin) { return upsample(tally->bins[bin][1], tally->bins[bin][0]); }

INLINE void add_to_bin(local Tally* tally, int bin, ulong amount) {
    local uint* words = tally->bins[bin];
#if GROUP_SIZE == 1
    amount += sum_in(tally, bin);
    words[0] = (uint)amount, words[1] = (uint)(amount >> 32);
#else
    const uint low = (uint)amount, high = (uint)(amount >> 32) + (atomic_add(words, low) > ~low ? 1 : 0);
    if (high != 0) atomic_add(words + 1, high);
#endif
}

// Sums the first `count` runs of bins, and returns their total.
INLINE ulong sum_runs(local Tally* tally, int count) {
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int run = ITEM; run < count; run += GROUP_SIZE) {
        ulong sum = 0;
        for (int i = 0; i < FAN; ++i) sum += sum_in(tally, run * FAN + (run + i) % FAN);
        tally->runs[run] = sum;
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    ulong total = 0;
    for (int run = 0; run < count; ++run) total += tally->runs[run];
    return total;
}

// The bin in which the running sum passes `goal`, from which it takes the bins before that.
INLINE int bin_passing(local const Tally* tally, int runs, ulong* goal) {
    int run = 0;
    for (; run < runs - 1 && *goal >= tally->runs[run]; ++run) *goal -= tally->runs[run];
    int bin = run * FAN;
    for (; bin % FAN < FAN - 1 && *goal >= sum_in(tally, bin); ++bin) *goal -= sum_in(tally, bin);
    return bin;
}

// The depth down to which the row has `wanted` logits, or `by_weight`, that share of its weight.
INLINE uint depth_holding(const Args* a, const Row* row, local Tally* tally, bool by_weight, float wanted) {
    uint digits = 0;
    ulong goal = 0;
#pragma unroll 1
    for (int shift = DEPTH_BITS - DIGIT_BITS; shift >= 0; shift -= DIGIT_BITS) {
        clear_bins(tally, BINS);
        FOR_EACH_LOGIT(row, ITEM, a->choices, GROUP_SIZE, {
            const uint depth = depth_of(row, logit);
            if (depth <= row->cut && depth >> shift >> DIGIT_BITS == digits)
                add_to_bin(tally, (depth >> shift) % BINS, by_weight ? weight_of(row, depth) : 1);
        })
        const ulong total = sum_runs(tally, FAN);
        if (shift == DEPTH_BITS - DIGIT_BITS)
            goal = clamp(by_weight ? share_of(total, wanted) : (ulong)convert_uint(wanted), 1ul, total) - 1;
        digits = digits << DIGIT_BITS | bin_passing(tally, FAN, &goal);
    }
    return digits;
}

// Cuts the row into FAN stretches, and goes on with the one in which the running sum passes the draw.
INLINE int index_at_draw(const Args* a, const Row* row, local Tally* tally, float draw) {
    int begin = 0;
    ulong goal = 0;
#pragma unroll 1
    for (int length = a->choices; length > 1; length = CEIL_DIV(length, FAN)) {
        const int stretch = CEIL_DIV(length, FAN);
        clear_bins(tally, FAN);
        for (int bin = ITEM / TEAM; bin < FAN; bin += GROUP_SIZE / TEAM) {
            const int start = begin + bin * stretch, end = min(start + stretch, (int)a->choices);
            ulong sum = 0;
            FOR_EACH_LOGIT(row, start + ITEM % TEAM, end, TEAM, sum += weight_of(row, depth_of(row, logit)))
            if (sum != 0) add_to_bin(tally, bin, sum);
        }
        const ulong total = sum_runs(tally, 1);
        if (length == a->choices) goal = share_of(total, draw);
        begin += bin_passing(tally, 1, &goal) * stretch;
    }
    return begin;
}

INLINE void sample_logits(const Args* a, int group, int groups, local uchar* scratch) {
    Row row = {a->logits + (long)LOGITS_AT(group) * BYTES_OF(LOGITS_TYPE)};
    const float temperature = SETTING(temperature, TEMPERATURE), min_p = SETTING(min_p, MIN_P);
    int index = first_greatest(a, &row, (local ulong*)scratch);
    row.peak = LOAD(LOGITS_TYPE, 1, row.logits, index);
    if (isfinite(row.peak) && temperature > 0) {
        row.depth_of_unit = fmin(M_LOG2E_F * HALVING / temperature, FLT_MAX);
        row.cut = (1 << DEPTH_BITS) - 1;
#pragma unroll 1
        for (int by_weight = 0; by_weight < 2; ++by_weight) {
            const float wanted = by_weight ? SETTING(top_p, TOP_P) : SETTING(top_k, TOP_K);
            if (by_weight ? wanted < 1 : wanted >= 1 && wanted < a->choices)
                row.cut = depth_holding(a, &row, (local Tally*)scratch, by_weight, wanted);
        }
        if (min_p > 0) row.cut = min(row.cut, convert_uint_sat(-log2(min_p) * HALVING));
        index = index_at_draw(a, &row, (local Tally*)scratch, SETTING(draws, DRAWS));
    }
    if (ITEM == 0) ((global int*)a->y)[group] = isfinite(row.peak) ? index : -1;
}
