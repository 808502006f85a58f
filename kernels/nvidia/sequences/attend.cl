// Attention of one query for each of many sequences, which costs what reading their keys and values does. If IS_STEP,
// it also norms and turns the heads, and writes the new keys and values to the caches.
//
// A team's warps join their sums in local memory. If a sequence lies in several runs, the last team to finish joins
// their parts.
#pragma own store_result finish attend_to_sequences
#include "nvidia/sequences/runs.cl"
#include "nvidia/dozens/store_woven.cl"
#include "nvidia/sequences/heads.cl"
#include "nvidia/sequences/keys.cl"
#if IS_STEP
#include "nvidia/sequences/writes.cl"
#endif

#define FOR_EACH_QUAD for (int i = MEMBER, h = i / QUADS; i < BUNDLE_HEADS * QUADS; i += TEAM_ITEMS, h = i / QUADS)

// Joins quad i, which is of head h, from `count` Sums. `part` names number p of those.
#define JOIN_SUMS(count, part)                                                                   \
    float peak = -FLT_MAX, total = 0;                                                            \
    float4 sum = 0;                                                                              \
    _Pragma("unroll 4") for (int p = 0; p < (count); ++p) {                                      \
        const float2 own = (part).peak_and_total[h];                                             \
        const float raised = fmax(peak, own.x);                                                  \
        const float shrink = power_of_two(peak - raised), weight = power_of_two(own.x - raised); \
        peak = raised, total = total * shrink + own.y * weight;                                  \
        sum = sum * shrink + (part).sums[i] * weight;                                            \
    }

// As it is if Y_PLAIN, and for a product if Y_WOVEN.
INLINE void store_result(const Args* a, const Stint* stint, int quad, float4 sum, float total) {
    const bool is_wanted = IS_VALUE_COLUMN(stint, quad % QUADS * 4);
    const int column = (stint->first_head + quad / QUADS) * VALUE_WIDTH + stint->first_column + quad % QUADS * 4;
    const float4 y = total == 0 ? (float4)0 : sum / total;
    if (Y_PLAIN && is_wanted) STORE(f32, 4, a->y, (long)stint->sequence * HEADS * VALUE_WIDTH + column, y);
#if Y_WOVEN
    store_woven(a, stint->sequence, column, y, is_wanted);
#endif
}

// A run has room for two parts: of the sequence that it begins in, and of one that begins in it and goes on.
#define PART_OF(number) \
    ((global Sums*)a->parts)[2 * ((number) * BUNDLES + run->bundle) + ((number) == stint->first_run)]

INLINE void finish(const Args* a, const Run* run, const Stint* stint, local TeamMemory* memory) {
    join_team();
    FOR_EACH_QUAD {
        JOIN_SUMS(TEAM_WARPS, memory->of_warp[p])
        if (stint->runs == 1)
            store_result(a, stint, i, sum, total);
        else
            PART_OF(run->number).sums[i] = sum, PART_OF(run->number).peak_and_total[h] = (float2)(peak, total);
    }
    if (stint->runs == 1) return;
    join_team();
    global int* arrivals = (global int*)a->arrivals + stint->first_run * BUNDLES + run->bundle;
    if (MEMBER == 0) memory->arrival = count_arrival(arrivals, stint->runs);
    join_team();
    if (memory->arrival != stint->runs - 1) return;
    FOR_EACH_QUAD {
        JOIN_SUMS(stint->runs, PART_OF(stint->first_run + p))
        store_result(a, stint, i, sum, total);
    }
}

// Asks for a stint's first round, and finds the rows of its second.
#define BEGIN_STINT(stint, may_load)                                                    \
    {                                                                                   \
        const Rows first = rows_from(a, stint, FIRST_OF_WARP(stint));                   \
        second = rows_from(a, stint, FIRST_OF_WARP(stint) + ROUND_KEYS);                \
        if (may_load)                                                                   \
            load_keys(&tiles, a, stint, first), load_values(&tiles, a, stint, first);   \
        else                                                                            \
            fetch_ahead(a, stint, first);                                               \
    }

INLINE void attend_to_sequences(const Args* a, int group, int groups, local uchar* scratch) {
    local TeamMemory* memory = (local TeamMemory*)scratch + ITEM / TEAM_ITEMS;
    // The first keys need not wait for the link before, unless that may write the lengths, the pages or the indices.
    if (NEEDS_INPUTS_FIRST) AWAIT_INPUTS();
#if IS_STEP
    local Writes* writes = (local Writes*)((local TeamMemory*)scratch + WARPS / TEAM_WARPS);
    note_indices(a, writes);
#endif
    // A few runs then lie on many compute units.
    Run run = run_for(a, ITEM / TEAM_ITEMS * groups + group, WARPS / TEAM_WARPS * groups);
    Stint stint = stint_at(a, &run);
    Tiles tiles;
    Rows second;
    // An earlier link may still write any keys but a step's.
    BEGIN_STINT(&stint, IS_STEP)
#if IS_STEP
    tabulate_writes(a, writes);
    Fresh fresh = next_fresh(a, &stint, writes, 0);
#endif
    if (!NEEDS_INPUTS_FIRST) AWAIT_INPUTS();
    if (!IS_STEP) BEGIN_STINT(&stint, true)

#pragma unroll 1
    while (stint.runs > 0) {
        hold_queries(a, &stint, memory);
#if IS_STEP
        make_writes(a, &stint, writes, fresh);
        if (fresh.writer >= 0 && fresh.key < FIRST_OF_WARP(&stint) + WARP_KEYS) BEGIN_STINT(&stint, true)
#endif
        attend_to(a, &stint, &tiles, second, memory);
        check_keys_as(a, stint.sequence, stint.begin, stint.end, MEMBER, TEAM_ITEMS);
        const Stint next = stint_at(a, &run);
        BEGIN_STINT(&next, true)
        finish(a, &run, &stint, memory);
        stint = next;
#if IS_STEP
        fresh = next_fresh(a, &stint, writes, 0);
#endif
    }
}
