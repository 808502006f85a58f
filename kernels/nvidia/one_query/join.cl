// The teams' results meet in local memory, and those of several shares in a->parts. A warp joins a chunk, which is
// eight vectors of a head's sums. Lane 8p + v takes vector v of every fourth part, and lane p part p's peak and total.
//
// The last share to have begun joins the shares. It knows that the others are running, so it can simply wait for their
// parts, which is quicker than a fence and a count. No word of a part is zero, and its place is zero until it comes.
// Runs take two sets of places in turns, and clear the other set, which would take the one that joins too long.
#pragma own Softmax Chunk join_parts join_teams store_chunk draw_ticket chunk_at post_part clear_part
#pragma own join_some_shares join_shares finish

#define HEAD_CHUNKS CEIL_DIV(HEAD_VECTORS, 8)
#define CHUNKS (GROUP_HEADS * HEAD_CHUNKS)
#define FOR_EACH_CHUNK _Pragma("unroll 1") for (int chunk = WARP; chunk < CHUNKS; chunk += WARPS)
#define OWN_VECTOR (chunk % HEAD_CHUNKS * 8 + LANE % 8)

typedef struct {
    float4 sums;
    float peak, total;
} Softmax;

// A part that is absent has no sums, the lowest peak and no total.
INLINE Softmax join_parts(const float4* sums, int turns, float2 peak_and_total) {
    const float peak = highest_over_warp(peak_and_total.x), weight = power_of_two(peak_and_total.x - peak);
    float4 own = 0;
    UNROLL for (int i = 0; i < turns; ++i) own += from_lane(weight, 4 * i + LANE / 8) * sums[i];
    const float4 all = {sum_over_lanes(own.x, 8, 32), sum_over_lanes(own.y, 8, 32), sum_over_lanes(own.z, 8, 32),
                        sum_over_lanes(own.w, 8, 32)};
    return (Softmax){all, peak, sum_over_lanes(weight * peak_and_total.y, 1, 32)};
}

INLINE Softmax join_teams(const Share* share, local const Shared* shared, int chunk) {
    const int head = chunk / HEAD_CHUNKS, vector = min(OWN_VECTOR, HEAD_VECTORS - 1);
    float4 sums[TEAMS / 4];
    UNROLL for (int i = 0, team = LANE / 8; i < TEAMS / 4; ++i, team += 4)
        sums[i] = HAS_RESULT(team) ? shared->sums[team][head][vector] : 0;
    const bool is_team = LANE < TEAMS && HAS_RESULT(LANE);
    return join_parts(sums, TEAMS / 4, is_team ? shared->peak_and_total[head][LANE] : (float2)(-FLT_MAX, 0));
}

INLINE void store_chunk(const Args* a, const Share* share, int chunk, Softmax all) {
    const int head = share->first_head + chunk / HEAD_CHUNKS;
    const int piece = OWN_VECTOR % PADDED_PIECES, side = OWN_VECTOR / PADDED_PIECES;
    if (LANE >= 8 || side > 1 || piece >= PIECES) return;
    const float4 y = all.total == 0 ? 0 : all.sums * approximate_inverse(all.total);
    STORE(f32, 4, a->y, head * KEY_WIDTH + 8 * piece + 4 * side, y);
}

#if MOST_SPLITS > 1
// The bits of floats, with -0 for 0.
typedef struct {
    uint4 sums[MOST_SPLITS][8];
    uint2 peak_and_total[CEIL_DIV(MOST_SPLITS, 16) * 16];
} Chunk;
#define NEGATIVE_ZERO 0x80000000u
#define POSTED(x) (as_uint(x) == 0 ? NEGATIVE_ZERO : as_uint(x))
#define SHARE_TURNS (MOST_SPLITS < 32 ? CEIL_DIV(MOST_SPLITS, 4) : 8)
// Some seconds, where a few polls are usual.
#define MOST_POLLS (1 << 22)

// A ticket has the shares that began earlier, those that the last run had, and the set of places that is this run's.
#define EARLIER_SHARES(ticket) ((ticket) & 0xfff)
#define OLD_SHARES(ticket) ((ticket) >> 12 & 0xfff)
#define SET_OF(ticket) ((ticket) >> 24)

INLINE int draw_ticket(const Args* a, const Share* share) {
    volatile global int* counter = (volatile global int*)a->tickets + share->first_head / GROUP_HEADS;
    const int ticket = atomic_inc(counter);
    if (EARLIER_SHARES(ticket) == share->splits - 1) *counter = (SET_OF(ticket) ^ 1) << 24 | share->splits << 12;
    return ticket;
}

INLINE global Chunk* chunk_at(const Args* a, const Share* share, int set, int chunk) {
    return (global Chunk*)a->parts + (set * HEADS + share->first_head) * HEAD_CHUNKS + chunk;
}

INLINE void post_part(global Chunk* to, int split, Softmax own) {
    const uint4 sums = {POSTED(own.sums.x), POSTED(own.sums.y), POSTED(own.sums.z), POSTED(own.sums.w)};
    if (LANE < 8) post_uint4(&to->sums[split][LANE], sums);
    if (LANE == 0) post_uint2(&to->peak_and_total[split], (uint2)(POSTED(own.peak), POSTED(own.total)));
}

INLINE void clear_part(global Chunk* old, int split) {
    if (LANE < 8) old->sums[split][LANE] = 0;
    if (LANE == 0) old->peak_and_total[split] = 0;
}

// Up to 32 of them, from `first` on. A lane asks again only for what it lacks.
INLINE Softmax join_some_shares(const Args* a, global const Chunk* from, int first, int splits) {
#define FOR_EACH_PART UNROLL for (int i = 0, part = first + LANE / 8; i < SHARE_TURNS; ++i, part += 4)
#define LACKS(two) (min((two).x, (two).y) == 0)
    uint4 words[SHARE_TURNS];
    FOR_EACH_PART words[i] = part < splits ? 0 : NEGATIVE_ZERO;
    uint2 ends = {first + LANE < splits ? 0 : as_uint(-FLT_MAX), NEGATIVE_ZERO};
    for (uint polls = 1;; ++polls) {
        poll_uint2(&ends, &from->peak_and_total[first + LANE], LACKS(ends));
        FOR_EACH_PART poll_uint4(&words[i], &from->sums[part][LANE % 8], LACKS(min(words[i].lo, words[i].hi)));
        uint2 least = ends;
        FOR_EACH_PART least = min(least, min(words[i].lo, words[i].hi));
        if (!is_true_in_any_lane(LACKS(least))) break;
        if (polls == MOST_POLLS) report_fault(a->fault, a->fault_code_of_share, first);
        // After a fault, the groups may not even agree on the length.
        if (polls % 1024 == 0 && is_true_in_any_lane(POLL_FAULT())) break;
    }
    float4 sums[SHARE_TURNS];
    FOR_EACH_PART sums[i] = as_float4(words[i]);
    return join_parts(sums, SHARE_TURNS, as_float2(ends));
}

INLINE Softmax join_shares(const Args* a, global const Chunk* from, int splits) {
    if (MOST_SPLITS <= 32) return join_some_shares(a, from, 0, splits);
    Softmax all = {0, -FLT_MAX, 0};
#pragma unroll 1
    for (int first = 0; first < splits; first += 32) {
        const Softmax some = join_some_shares(a, from, first, splits);
        const float peak = fmax(all.peak, some.peak);
        const float old = power_of_two(all.peak - peak), added = power_of_two(some.peak - peak);
        all = (Softmax){old * all.sums + added * some.sums, peak, old * all.total + added * some.total};
    }
    return all;
}
#endif

INLINE void finish(const Args* a, const Share* share, local const Shared* shared) {
    FOR_EACH_CHUNK {
        const Softmax own = join_teams(share, shared, chunk);
        if (share->splits == 1) store_chunk(a, share, chunk, own);
#if MOST_SPLITS > 1
        if (share->splits == 1) continue;
        post_part(chunk_at(a, share, SET_OF(shared->ticket), chunk), share->split, own);
#pragma unroll 1
        for (int old = share->split; old < OLD_SHARES(shared->ticket); old += share->splits)
            clear_part(chunk_at(a, share, SET_OF(shared->ticket) ^ 1, chunk), old);
#endif
    }
#if MOST_SPLITS > 1
    if (share->splits == 1 || EARLIER_SHARES(shared->ticket) != share->splits - 1) return;
    FOR_EACH_CHUNK {
        global const Chunk* parts = chunk_at(a, share, SET_OF(shared->ticket), chunk);
        store_chunk(a, share, chunk, join_shares(a, parts, share->splits));
    }
#endif
}
