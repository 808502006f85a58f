// Carries out what graph/src/plan/chains/lookahead.hpp has planned. watch.cl is the side that links see.
//
// A group that leaves a round has seen the round before it end. A link that watches needs no more than that to begin,
// and waits for the round before its own only when it has stored its results.
#pragma once
#include "nvidia/links.cl"
#include "nvidia/watch.cl"
#ifdef LOOKAHEAD_WORD

// GROUP_SIZE is not yet defined here.
#define LAST_WARP 15
#define BLANKS 3
#define PREFETCHES 4
// The flags of a link.
#define WATCHES 1
#define ENDS_ROUND 2
#define STREAMS 4

// A link's record ends with this.
typedef struct {
    global uchar *blanks[BLANKS], *prefetches[PREFETCHES];
    uint blank_bytes[BLANKS], prefetch_bytes[PREFETCHES], flags;
} Lookahead;

INLINE local const Lookahead* lookahead_of(local const Link* link) {
    return (local const Lookahead*)((local const long*)link + LOOKAHEAD_WORD);
}

INLINE bool is_watching(local const Link* link) { return lookahead_of(link)->flags & WATCHES; }

INLINE float load_watched(global const float* at) {
    float x;
    asm volatile("ld.relaxed.gpu.global.f32 %0, [%1];" : "=f"(x) : "l"(at) : "memory");
    return x;
}
INLINE float4 load_watched4(global const float* at) {
    float4 x;
    asm volatile("ld.relaxed.gpu.global.v4.f32 {%0, %1, %2, %3}, [%4];"
                 : "=f"(x.x), "=f"(x.y), "=f"(x.z), "=f"(x.w)
                 : "l"(at)
                 : "memory");
    return x;
}

// After so many looks, a warp waits for the counter, which also tells of a stall.
#define MOST_LOOKS 256
#define EAGER_LOOKS 8

// Whether a warp must look once more. `reloads` says if this lane does so.
INLINE bool looks_again(local const Link* link, bool is_missing, uint looks, uint* reloads) {
    const uint missing = lanes_where(is_missing);
    *reloads = is_missing;
    if (missing == 0 || looks == 0) return missing != 0;
    if (looks > MOST_LOOKS || !is_watching(link)) return false;
    if (looks == MOST_LOOKS) {
        if (LANE == 0) poll_link_before(link);
        join_warp();
    } else if (looks >= EAGER_LOOKS && missing == ~0u) {
        // In a long wait, one lane looks for all, which leaves the cache to the link before.
        *reloads = LANE == 0;
    }
    return true;
}

// One warp asks for one of so many parts of the link's prefetches, with a lane for each. The copy engine holds the warp
// up for each request, so they are few and large.
INLINE void prefetch_part(local const Link* link, uint part, uint parts) {
    local const Lookahead* ahead = lookahead_of(link);
    const uint bytes = LANE < PREFETCHES ? ahead->prefetch_bytes[LANE] : 0;
    const uint each = ((uint)(bytes * approximate_inverse(parts)) | 255) + 1, at = part * each;
    if (at < bytes)
        asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"(ahead->prefetches[LANE] + at),
                     "r"(min(each, bytes - at)));
    join_warp();
}

#define LINK_OF_ARGS ((local const Link*)a - 1)
#define CAN_WATCH 1
#define IS_WATCHING is_watching(LINK_OF_ARGS)
#define AWAIT_UNWATCHED() \
    if (!IS_WATCHING) AWAIT_INPUTS()
#define WHILE_MISSING(is_missing)                                                                       \
    for (uint looks_ = 0, reloads_; looks_again(LINK_OF_ARGS, is_missing, looks_, &reloads_); ++looks_) \
        if (reloads_)
#define PREFETCH_WEIGHTS(group) \
    if (WARP == LAST_WARP) prefetch_part(LINK_OF_ARGS, group, LINK_OF_ARGS->groups)

// For a group that has run the link, before its last barrier. The last warp seldom has results to store.
INLINE void leave_link(local const Link* link, uint group) {
    if (WARP != LAST_WARP) return;
    local const Lookahead* ahead = lookahead_of(link);
    if (is_watching(link) && LANE == 0) poll_link_before(link);
    join_warp();
#pragma unroll 1
    for (int i = 0; i < BLANKS && ahead->blank_bytes[i] != 0; ++i)
#pragma unroll 1
        for (uint at = 512 * group + 16 * LANE; at < ahead->blank_bytes[i]; at += 512 * (uint)link->groups)
            *(global uint4*)(ahead->blanks[i] + at) = BLANK;
}

// The fence of a count holds its warp up for over half a microsecond. In a product, the last warp has the least to do.
INLINE int counting_item(local const Link* next) {
    return (lookahead_of(next)->flags & (WATCHES | STREAMS)) == (WATCHES | STREAMS) ? 32 * LAST_WARP : 0;
}

// For a group that has no part in the link. `last_round` is the counter of the last link that it had one in.
INLINE void pass_link(local const Link* link, global int* last_round) {
    const uint flags = lookahead_of(link)->flags, busy = link->first_group + link->groups;
    if (!(flags & ENDS_ROUND) || link->finished == last_round) return;
    await_link_before(link);
    // If most groups are busy, so is memory.
    if (!(flags & STREAMS) && 2 * busy <= get_num_groups(0) && WARP == LAST_WARP)
        prefetch_part(link, get_group_id(0) - busy, get_num_groups(0) - busy);
}

#else
#define leave_link(link, group)
#define counting_item(next) 0
#define pass_link(link, last_round)
#endif
