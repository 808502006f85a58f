// How attend.cl divides its work.
//
// A *bundle* is up to eight heads of q that share a head of keys, with one slice of the values' columns. The keys that
// the sequences see are laid end to end and cut into equal *runs*, so unequal lengths leave no compute unit idle. A
// *team* of TEAM_WARPS warps takes one bundle through one run. What it has of one sequence is a *stint*, whose keys its
// warps take in turns, WARP_KEYS at a time.
#pragma own Run Stint Sums TeamMemory keys_seen places_for run_for stint_at row_at join_team
#include "nvidia/ptx.cl"
#include "lib/attention/cache.cl"
#include "lib/lanes.cl"
#include "lib/attention/scores.cl"

#define SLICES CEIL_DIV(VALUE_WIDTH, SLICE_WIDTH)
#define BUNDLES (HEADS / BUNDLE_HEADS * SLICES)
#define TEAM_ITEMS (32 * TEAM_WARPS)
#define MEMBER (ITEM % TEAM_ITEMS)
#define OWN_WARP (WARP % TEAM_WARPS)
#define WARP_KEYS (8 * TILES_AT_ONCE)
#define ROUND_KEYS (WARP_KEYS * TEAM_WARPS)
#define PADDED_WIDTH (CEIL_DIV(KEY_WIDTH, 32) * 32)
#define QUADS (SLICE_WIDTH / 4)

// Each sequence takes a multiple of `grain` places in the line that runs are cut from: one for each key, or a few more.
typedef struct {
    int number, bundle, places, grain;
    // The sequence that the team has come to, and its first place.
    int sequence, start;
} Run;

typedef struct {
    int sequence, first_head, first_column, length, begin, end;
    // The first of the runs that the sequence lies in, and how many they are.
    int first_run, runs;
    bool is_first;
} Stint;

// A running softmax over some keys, in base 2.
typedef struct {
    float4 sums[BUNDLE_HEADS * QUADS];
    float2 peak_and_total[8];
} Sums;

typedef struct {
    Sums of_warp[TEAM_WARPS];
    // In 16 bits, with what turns a head's dots into scores. The spare vectors keep heads out of each other's banks.
    uint4 q[BUNDLE_HEADS][PADDED_WIDTH / 8 + 4];
    float q_factors[8];
    int arrival;
} TeamMemory;

INLINE int keys_seen(const Args* a, int length) { return length - FIRST_SEEN(length - 1); }

INLINE int places_for(const Args* a, int sequence, int grain) {
    if (sequence >= a->sequences) return 0;
    return CEIL_DIV(max(keys_seen(a, length_of(a, sequence)), ROUND_KEYS), grain) * grain;
}

INLINE Run run_for(const Args* a, int team, int teams) {
    // If the runs can be dealt out evenly with few to spare, sequences of one length are cut alike, or not at all.
    const int all = teams / BUNDLES, each = all / max((int)a->sequences, 1);
    const bool is_even = 8 * each * (int)a->sequences >= 7 * all;
    const int runs = is_even ? each * (int)a->sequences : all;
    Run run = {.number = team / BUNDLES, .bundle = team % BUNDLES, .grain = is_even ? each : 1};

    int total = 0;
#pragma unroll 4
    for (int sequence = LANE; sequence < a->sequences; sequence += 32) total += places_for(a, sequence, run.grain);
    UNROLL for (int mask = 1; mask < 32; mask *= 2) total += integer_xor(total, mask);
    run.places = max(CEIL_DIV(total, runs), ROUND_KEYS);

    // The sequences that end before the run begins are passed over, 32 at a time.
    for (int passed = 32; passed == 32 && run.sequence < a->sequences;) {
        int end = places_for(a, run.sequence + LANE, run.grain);
        UNROLL for (int gap = 1; gap < 32; gap *= 2) {
            const int before = integer_from_lane(end, LANE - gap);
            end += LANE >= gap ? before : 0;
        }
        passed = popcount(lanes_where(run.start + end <= run.number * run.places));
        run.start += passed > 0 ? integer_from_lane(end, passed - 1) : 0;
        run.sequence += passed;
    }
    return run;
}

// Moves the run on to the next sequence. After the last, a stint has no runs and no keys.
INLINE Stint stint_at(const Args* a, Run* run) {
    const int from = run->number * run->places - run->start;
    if (run->sequence >= a->sequences || from + run->places <= 0) return (Stint){0};
    const int sequence = run->sequence++, length = length_of(a, sequence), seen = keys_seen(a, length);
    const int first_run = run->start / run->places;
    run->start += places_for(a, sequence, run->grain);
    return (Stint){.sequence = sequence,
                   .first_head = run->bundle / SLICES * BUNDLE_HEADS,
                   .first_column = run->bundle % SLICES * SLICE_WIDTH,
                   .length = length,
                   .begin = length - seen + clamp(from, 0, seen),
                   .end = length - seen + min(from + run->places, seen),
                   .first_run = first_run,
                   .runs = (run->start - 1) / run->places - first_run + 1,
                   .is_first = from <= 0};
}

#define FIRST_OF_WARP(stint) ((stint)->begin + OWN_WARP * WARP_KEYS)
#define KEY_HEAD(stint) ((stint)->first_head / (HEADS / KEY_HEADS))
#define KEY_IN(stint, row) K_ROW((stint)->sequence, KEY_HEAD(stint), row)
#define VALUE_IN(stint, row) V_ROW((stint)->sequence, KEY_HEAD(stint), row)
#define IS_VALUE_COLUMN(stint, column) \
    (VALUE_WIDTH % SLICE_WIDTH == 0 || (stint)->first_column + (column) < VALUE_WIDTH)

// -1 for a key past the stint's end.
INLINE int row_at(const Args* a, const Stint* stint, int key) {
    return key < stint->end ? (int)row_of_key(a, stint->sequence, key) : -1;
}

// Barrier 0 is the whole group's.
INLINE void join_team(void) {
    if (TEAM_WARPS == 1)
        join_warp();
    else
        asm volatile("bar.sync %0, %1;" ::"r"(1 + ITEM / TEAM_ITEMS), "n"(TEAM_ITEMS) : "memory");
}
