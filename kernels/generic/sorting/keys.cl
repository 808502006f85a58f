// A key is a value's rank in its high word and its column in the low one. Keys are distinct, and sorting them upward
// sorts the values stably. The FIRST launch of a sort makes them from x, and the LAST keeps only their columns, with
// the values there if they are wanted. Each launch reads rows of `columns` and writes rows of `y_columns`.
#pragma own key_at store_key
#include "lib/lanes.cl"
#include "generic/sorting/rank.cl"

// It sorts after every real key.
#define NO_KEY ULONG_MAX

INLINE ulong key_at(const Args* a, uint row, uint column) {
#if FIRST
    const uint rank = rank_of(VECTOR(X_TYPE, a->x, X_AT(row) + column));
    return upsample(rank ^ (a->descending ? 0x7fffffffu : 0x80000000u), column);
#else
    return ((global const ulong*)a->keys)[(long)row * a->columns + column];
#endif
}

INLINE void store_key(const Args* a, uint row, uint place, ulong key) {
    const long at = (long)row * a->y_columns + place;
#if LAST
    ((global uint*)a->y)[at] = (uint)key;
#ifdef VALUES_TYPE
    const Real value = VECTOR(X_TYPE, a->x, X_AT(row) + (uint)key);
    STORE(VALUES_TYPE, 1, a->values, at, value);
#endif
#else
    ((global ulong*)a->y)[at] = key;
#endif
}

// For launches in which a group takes `tile` columns of one row, and writes the least `kept` of their keys in order.
#define TILES CEIL_DIV((uint)a->columns, (uint)a->tile)
#define STORE_KEPT(keys)                                                                          \
    for (uint i = ITEM, first = group % TILES * a->kept; i < a->kept && first + i < a->y_columns; i += GROUP_SIZE) \
        store_key(a, group / TILES, first + i, (keys)[i])
