// Deals the choices of `mul_mat_id` into tiles by their experts: a counting sort by one group. It writes the choice at
// each place, and a head for each tile with its expert and the number of places in use. See routes.cl.
// The order of an expert's choices may vary from run to run, but no result depends on its place.
#include "lib/common.cl"

#if GLOBAL_COUNTS
#define COUNTS ((global int*)a->counts)
#else
#define COUNTS ((local int*)scratch + GROUP_SIZE)
#endif
#define MEET() barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE)

// Runs `action` for each choice that has a good `id`. An item asks for several ids before it waits for one.
#define AT_ONCE 8
#define FOR_EACH_CHOICE(action)                                                                            \
    for (int first = ITEM; first < a->choices; first += AT_ONCE * GROUP_SIZE) {                            \
        long ids[AT_ONCE];                                                                                 \
        UNROLL for (int i = 0; i < AT_ONCE; ++i)                                                           \
            ids[i] = LOAD(IDS_TYPE, 1, a->ids, min(first + i * GROUP_SIZE, (int)a->choices - 1));          \
        UNROLL for (int i = 0, choice = first; i < AT_ONCE; ++i, choice += GROUP_SIZE) {                   \
            const long id = ids[i];                                                                        \
            if (id < 0 || id >= a->experts)                                                                \
                REPORT_FAULT(id);                                                                          \
            else if (choice < a->choices)                                                                  \
                action;                                                                                    \
        }                                                                                                  \
    }

INLINE void sort_choices(const Args* a, int group, int groups, local uchar* scratch) {
    global int* routes = (global int*)a->routes;
    global int2* heads = (global int2*)a->tile_heads;
    local int* item_tiles = (local int*)scratch;
    for (int i = ITEM; i < a->experts; i += GROUP_SIZE) COUNTS[i] = 0;
    for (int i = ITEM; i < a->tiles; i += GROUP_SIZE) heads[i] = (int2)(-1, 0);
    for (int i = ITEM; i < a->tiles * a->tile_tokens; i += GROUP_SIZE) routes[i] = -1;
    MEET();
    FOR_EACH_CHOICE(atomic_inc(COUNTS + id))
    MEET();

    // An item takes a run of experts, and turns their counts into their first places.
    const int share = CEIL_DIV(a->experts, GROUP_SIZE), begin = ITEM * share, end = min(begin + share, (int)a->experts);
    int tile = 0;
    for (int expert = begin; expert < end; ++expert) tile += CEIL_DIV(COUNTS[expert], a->tile_tokens);
    item_tiles[ITEM] = tile;
    MEET();
    tile = 0;
    for (int item = 0; item < (begin < end ? ITEM : 0); ++item) tile += item_tiles[item];
    for (int expert = begin; expert < end; ++expert) {
        int left = COUNTS[expert];
        COUNTS[expert] = tile * a->tile_tokens;
        for (; left > 0; left -= a->tile_tokens) heads[tile++] = (int2)(expert, min(left, (int)a->tile_tokens));
    }
    MEET();
    FOR_EACH_CHOICE(routes[atomic_inc(COUNTS + id)] = choice)
}
