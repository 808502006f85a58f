// What comes before streamed.cl for `mul_mat_id`. The first group sorts the choices, while the others round x.
//
// `routes` gets the choices with their rows of x, expert by expert. `tiles` gets the expert, first place and number of
// each run of up to TOKENS of them. The longest come first, so that the last jobs are short. Otherwise the order may
// vary from run to run, but no result depends on it.
#define IN_ROWS
#include "nvidia/product/prepare.cl"

// Tiles are ranked by their number of eights.
#define RANKS (TOKENS / 8)
#define RANK_OF(tokens) ((TOKENS - (tokens)) / 8)

typedef struct {
    int places, of_rank[RANKS], dealt[RANKS];
    // How many choices each expert has, and later its next place.
    int of_expert[MOST_EXPERTS];
} Counts;

// An item asks for several ids before it waits for one. Those that are bad or absent become negative.
#define AT_ONCE 8
typedef struct {
    int of[AT_ONCE];
} Ids;

INLINE Ids load_ids(const Args* a, int first) {
    Ids ids;
    long bad = 0;
    UNROLL for (int i = 0, choice = first; i < AT_ONCE; ++i, choice += GROUP_SIZE) {
        const long id = choice < a->choices ? LOAD(IDS_TYPE, 1, a->ids, choice) : 0;
        if ((ulong)id >= a->experts) bad = id;
        ids.of[i] = choice < a->choices && (ulong)id < a->experts ? id : -1;
    }
    if (bad != 0) REPORT_FAULT(bad);
    return ids;
}

// Runs `action` for each choice that has a good `id`. The first ids, which are often all, stay in registers.
#define FOR_EACH_CHOICE(action)                                                                     \
    _Pragma("unroll 1") for (int first = ITEM; first < a->choices; first += AT_ONCE * GROUP_SIZE) { \
        Ids ids = first_ids;                                                                        \
        if (first != ITEM) ids = load_ids(a, first);                                                \
        UNROLL for (int i = 0, choice = first; i < AT_ONCE; ++i, choice += GROUP_SIZE) {            \
            const int id = ids.of[i];                                                               \
            if (id >= 0) action;                                                                    \
        }                                                                                           \
    }
#define FOR_EACH_EXPERT for (int expert = ITEM; expert < a->experts; expert += GROUP_SIZE)

INLINE int tiles_before(local const Counts* counts, int rank) {
    int tiles = 0;
    UNROLL for (int other = 0; other < RANKS; ++other) tiles += other < rank ? counts->of_rank[other] : 0;
    return tiles;
}

INLINE void sort_choices(const Args* a, local Counts* counts) {
    const Ids first_ids = load_ids(a, ITEM);
    for (int i = ITEM; i < 1 + 2 * RANKS + a->experts; i += GROUP_SIZE) ((local int*)counts)[i] = 0;
    barrier(CLK_LOCAL_MEM_FENCE);
    FOR_EACH_CHOICE(atomic_inc(counts->of_expert + id))
    barrier(CLK_LOCAL_MEM_FENCE);
    FOR_EACH_EXPERT {
        const int count = counts->of_expert[expert];
        if (count >= TOKENS) atomic_add(counts->of_rank, count / TOKENS);
        if (count % TOKENS != 0) atomic_inc(counts->of_rank + RANK_OF(count % TOKENS));
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    if (ITEM == 0) *(global int*)a->tile_count = tiles_before(counts, RANKS);
    FOR_EACH_EXPERT {
        int left = counts->of_expert[expert], place = atomic_add(&counts->places, left);
        counts->of_expert[expert] = place;
        for (; left > 0; left -= TOKENS, place += TOKENS) {
            const int tokens = min(left, TOKENS), rank = RANK_OF(tokens);
            const int tile = tiles_before(counts, rank) + atomic_inc(counts->dealt + rank);
            ((global int4*)a->tiles)[tile] = (int4)(expert, place, tokens, 0);
        }
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    global int2* routes = (global int2*)a->routes;
    FOR_EACH_CHOICE(routes[atomic_inc(counts->of_expert + id)] = (int2)(choice, choice / ROW_CHOICES))
}

INLINE void prepare_choices(const Args* a, int group, int groups, local uchar* scratch) {
    if (group == 0)
        sort_choices(a, (local Counts*)scratch);
    else
        prepare(a, group - 1, groups - 1, scratch);
}
