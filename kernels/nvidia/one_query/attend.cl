// Attention for one query, with the norms and rope of its heads. If IS_STEP, it also writes the new key and value to
// the caches. They come from local memory, so no group depends on the one that writes them.
//
// KEYS_FILE gives the type Rows, which is a round of keys and values with their `places`, and these functions:
//   load_rows(rows, a, share)            asks for the round whose rows are in rows->places
//   attend_to(rows, a, share, shared)    leaves each team's sums, peaks and totals in local memory
#pragma own write_fresh attend_one_query
#include "nvidia/one_query/shares.cl"
#include "nvidia/watch.cl"
#include "nvidia/one_query/heads.cl"
#include "nvidia/one_query/join.cl"
#include KEYS_FILE

#if IS_STEP
#include "lib/attention/fresh.cl"

INLINE void write_fresh(const Args* a, const Share* share, local const Shared* shared) {
    const int piece = GROUP_SIZE - 1 - ITEM;
    if (piece >= PIECES || share->split > 0 || share->first_head % (HEADS / KEY_HEADS) > 0 || !shared->writes) return;
    KEY_IN(share->fresh.x)[piece] = shared->fresh[0][piece];
    VALUE_IN(share->fresh.y)[piece] = shared->fresh[1][piece];
}
#endif

INLINE void attend_one_query(const Args* a, int group, int groups, local uchar* scratch) {
    local Shared* shared = (local Shared*)scratch;
    prefetch_vectors(a);
    // The first round need not wait for the link before, unless that may write the length or the pages. It may also
    // write any keys but a step's. Asking for further rounds only delays the end of the wait.
    if (NEEDS_INPUTS_FIRST) AWAIT_UNWATCHED();
    Share own = share_of(a, group, groups), *share = &own;
    Rows rows;
    rows.places = find_places(a, share, share->begin);
    if (IS_STEP) load_rows(&rows, a, share);
    if (!IS_STEP && !NEEDS_INPUTS_FIRST) prefetch_first_round(a, share);
    if (!NEEDS_INPUTS_FIRST) AWAIT_UNWATCHED();
    if (share->split >= share->splits) return;
    if (!IS_STEP) load_rows(&rows, a, share);

    keep_heads(a, share, shared);
#if IS_STEP
    if (ITEM == 64) {
        const bool faulted = HAS_FAULT();
        const int2 fresh = shared->fresh_rows = convert_int2(fresh_rows(a));
        shared->writes = !faulted && fresh.x >= 0;
    }
#endif
#if MOST_SPLITS > 1
    if (ITEM == 96 && share->splits > 1) shared->ticket = draw_ticket(a, share);
#endif
    check_keys(a, 0, share->begin, share->end);
    barrier(CLK_LOCAL_MEM_FENCE);
#if IS_STEP
    share->fresh = shared->fresh_rows;
    write_fresh(a, share, shared);
#endif

    attend_to(&rows, a, share, shared);
    barrier(CLK_LOCAL_MEM_FENCE);
    finish(a, share, shared);
}
