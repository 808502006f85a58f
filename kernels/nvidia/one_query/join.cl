// The teams' results meet in local memory. Where the keys have several shares, the last to finish joins them.
#pragma own Softmax join_teams join_shares finish

// A head's sums, and then its peak and total.
#define PART (KEY_WIDTH + 2)
#define PARTS_AT_ONCE 16
#define FOR_EACH_RESULT _Pragma("unroll 1") for (int i = ITEM; i < GROUP_HEADS * KEY_WIDTH; i += GROUP_SIZE)

typedef struct {
    float sum, peak, total;
} Softmax;
#define RESULT_OF(softmax) ((softmax).total == 0 ? 0 : (softmax).sum * approximate_inverse((softmax).total))

// Adds `count` parts, which each have a sum in `sums`, and a peak and total in `ends`.
#define JOIN_PARTS(joined, count)                                                       \
    float raised = joined.peak;                                                         \
    UNROLL for (int p = 0; p < count; ++p) raised = fmax(raised, ends[p].x);            \
    const float shrink = power_of_two(joined.peak - raised);                            \
    joined.sum *= shrink, joined.total *= shrink, joined.peak = raised;                 \
    UNROLL for (int p = 0; p < count; ++p) {                                            \
        const float weight = power_of_two(ends[p].x - raised);                          \
        joined.sum += weight * sums[p], joined.total += weight * ends[p].y;             \
    }

INLINE Softmax join_teams(local const Shared* shared, int head, int column) {
    float sums[TEAMS];
    float2 ends[TEAMS];
    UNROLL for (int p = 0; p < TEAMS; ++p)
        sums[p] = shared->sums[p][head][column], ends[p] = shared->peak_and_total[p][head];
    Softmax joined = {0, -FLT_MAX, 0};
    JOIN_PARTS(joined, TEAMS)
    return joined;
}

// `first` is one head's part of the first share.
INLINE Softmax join_shares(global const float* first, int splits, int column) {
    Softmax joined = {0, -FLT_MAX, 0};
#pragma unroll 1
    for (; splits > 0; splits -= PARTS_AT_ONCE, first += PARTS_AT_ONCE * HEADS * PART) {
        float sums[PARTS_AT_ONCE];
        float2 ends[PARTS_AT_ONCE];
        UNROLL for (int p = 0; p < PARTS_AT_ONCE; ++p) {
            global const float* part = first + p * HEADS * PART;
            sums[p] = p < splits ? part[column] : 0;
            ends[p] = p < splits ? *(global const float2*)(part + KEY_WIDTH) : (float2)(-FLT_MAX, 0);
        }
        JOIN_PARTS(joined, PARTS_AT_ONCE)
    }
    return joined;
}

INLINE void finish(const Args* a, const Share* share, local Shared* shared) {
    global float* y = (global float*)a->y + share->first_head * KEY_WIDTH;
    global float* parts = (global float*)a->parts + share->first_head * PART;
    FOR_EACH_RESULT {
        const int head = i / KEY_WIDTH, column = i % KEY_WIDTH;
        const Softmax own = join_teams(shared, head, column);
        if (!MAY_SPLIT || share->splits == 1) {
            y[i] = RESULT_OF(own);
            continue;
        }
        global float* part = parts + (share->split * HEADS + head) * PART;
        part[column] = own.sum;
        if (column == 0) *(global float2*)(part + KEY_WIDTH) = (float2)(own.peak, own.total);
    }
    if (!MAY_SPLIT || share->splits == 1) return;
    global int* arrivals = (global int*)a->arrivals + share->first_head / GROUP_HEADS;
    if (!is_last_to_arrive(arrivals, share->splits, &shared->arrival)) return;
    FOR_EACH_RESULT {
        const Softmax all = join_shares(parts + i / KEY_WIDTH * PART, share->splits, i % KEY_WIDTH);
        y[i] = RESULT_OF(all);
    }
}
