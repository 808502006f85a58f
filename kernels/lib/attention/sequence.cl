// The keys of one sequence: how many there are, where each lies, and which queries see it. An option that a call lacks
// leaves no code.
//
// A key has a position, which counts from 0, and the last query has that of the last key. Kernels walk positions. The
// key takes one of the sequence's a->keys slots, which the mask counts, and its slot lies in a row of k and v.
#pragma own greatest_length length_of page_of check_keys_as check_keys row_of_key keys_in_a_run
#pragma own mask_row mask_of masks_all
#include "lib/common.cl"

#if RING
#define SLOT_OF(key) ((int)((uint)(key) % (uint)a->keys))
// A ring may go round only if it holds all the keys that the queries see between them.
INLINE int greatest_length(const Args* a) { return a->window + (long)a->queries - 1 <= a->keys ? 1 << 30 : a->keys; }
#else
#define SLOT_OF(key) (key)
INLINE int greatest_length(const Args* a) { return a->keys; }
#endif

// A bad length or page is replaced by one that is safe to use, and `check_keys` reports it.
#ifdef LENGTHS_TYPE
#define GIVEN_LENGTH LOAD(i32, 1, a->lengths, batch)
INLINE int length_of(const Args* a, long batch) { return clamp(GIVEN_LENGTH, 0, greatest_length(a)); }
#else
INLINE int length_of(const Args* a, long batch) { return a->keys; }
#endif

#if PAGE_SIZE
#define IN_ORDER 0
#define IS_PAGE(page) ((page) >= 0 && (page) < a->pool_pages)
INLINE int page_of(const Args* a, long batch, int key) {
    return LOAD(i32, 1, a->pages, batch * a->pages_batch + (uint)SLOT_OF(key) / PAGE_SIZE);
}
INLINE long row_of_key(const Args* a, long batch, int key) {
    const int page = page_of(a, batch, key);
    // A ring has whole pages, so a position and its slot have the same place in one.
    return (IS_PAGE(page) ? page : 0) * (long)PAGE_SIZE + (uint)key % PAGE_SIZE;
}
// How many keys from this one on lie in consecutive rows.
INLINE int keys_in_a_run(const Args* a, int key) { return PAGE_SIZE - (uint)key % PAGE_SIZE; }
#else
#define IN_ORDER (!RING)
INLINE long row_of_key(const Args* a, long batch, int key) { return SLOT_OF(key); }
INLINE int keys_in_a_run(const Args* a, int key) { return RING ? a->keys - SLOT_OF(key) : INT_MAX; }
#endif

// All members of a team call this once, with the positions that the team would walk if there were no mask.
INLINE void check_keys_as(const Args* a, long batch, int begin, int end, int member, int members) {
#ifdef LENGTHS_TYPE
    if (length_of(a, batch) != GIVEN_LENGTH) report_fault(a->fault, a->fault_code_of_length, GIVEN_LENGTH);
#endif
#if PAGE_SIZE
    const int end_page = begin < end ? (end - 1) / PAGE_SIZE + 1 : 0;
    for (int i = begin / PAGE_SIZE + member; i < end_page; i += members) {
        const int page = page_of(a, batch, i * PAGE_SIZE);
        if (!IS_PAGE(page)) report_fault(a->fault, a->fault_code_of_page, page);
    }
#endif
}
// The same for a whole group.
INLINE void check_keys(const Args* a, long batch, int begin, int end) {
    check_keys_as(a, batch, begin, end, ITEM, GROUP_SIZE);
}

// A query sees the keys from FIRST_SEEN up to END_SEEN, which may lie before it. Both rise with the position, which
// may be a vector.
#if WINDOWED
#define FIRST_SEEN(position) max((position) - a->window + 1, 0)
#else
#define FIRST_SEEN(position) 0
#endif
#if CAUSAL
#define END_SEEN(position, length) ((position) + 1)
#elif WINDOWED
#define END_SEEN(position, length) min((position) + a->window, length)
#else
#define END_SEEN(position, length) (length)
#endif
#define SEES(position, key, length) (((key) >= FIRST_SEEN(position)) & ((key) < END_SEEN(position, length)))

// Of those, it sees the ones whose mask is not -inf. `row` is where its part of the mask starts.
#ifdef MASK_TYPE
INLINE long mask_row(const Args* a, long batch, int head, int query) {
    return batch * a->mask_batch + (MASK_BY_HEAD ? head * (long)a->mask_head : 0) +
           (MASK_BY_QUERY ? query * (long)a->mask_query : 0);
}
INLINE float mask_of(const Args* a, long row, int key) {
    return LOAD(MASK_TYPE, 1, a->mask, row + SLOT_OF(key) * MASK_STEP);
}
// Whether it hides every `step`-th key from `first` on. Items that share a tile out in that way can vote to skip it.
INLINE bool masks_all(const Args* a, long row, int first, int end, int step) {
    bool all_hidden = true;
    for (int key = first; key < end; key += step) all_hidden &= mask_of(a, row, key) == -INFINITY;
    return all_hidden;
}
#else
INLINE long mask_row(const Args* a, long batch, int head, int query) { return 0; }
INLINE float mask_of(const Args* a, long row, int key) { return 0; }
INLINE bool masks_all(const Args* a, long row, int first, int end, int step) { return false; }
#endif
