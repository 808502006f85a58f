// What turns a product into `mul_mat_id`. A choice is one of the ids, and has one row of the result. The choices are
// dealt into tiles of ROUTE_TOKENS places, each tile for one expert, and the kernel takes those places for its tokens.
// X_AT and store_pair look up a place's rows, so a kernel needs only to take its weights from the tile's expert.
// A tile of one is simply the next choice. Larger ones are made by sort_choices.cl, and some are left partly or wholly
// empty. An empty place reads the first row of x and stores nothing.
#pragma own expert_at
#ifndef CHOICE_AT

#ifdef ROUTE_TOKENS
#define ROUTED 1
#else
#define ROUTED 0
#endif

#if ROUTE_TOKENS > 1
#define TILE_HEAD(place) ((global const int2*)a->tile_heads)[(place) / ROUTE_TOKENS]
// Negative for an empty place.
#define CHOICE_AT(place) ((global const int*)a->routes)[place]
// The end of the places in use, in the tile that begins at `first`.
#define TOKENS_END(first) ((first) + TILE_HEAD(first).y)
#else
#define CHOICE_AT(place) (place)
#define TOKENS_END(first) a->tokens
#endif
#define SOURCE_ROW(place) (max((int)CHOICE_AT(place), 0) / a->row_choices)

// The expert of a place's tile. It is negative if the tile is empty, or if its id is bad, which is reported.
INLINE int expert_at(const Args* a, int place) {
#if ROUTE_TOKENS > 1
    return TILE_HEAD(place).x;
#elif ROUTE_TOKENS == 1
    const long id = LOAD(IDS_TYPE, 1, a->ids, place);
    if (id >= 0 && id < a->experts) return id;
    REPORT_FAULT(id);
    return -1;
#else
    return 0;
#endif
}

#endif
