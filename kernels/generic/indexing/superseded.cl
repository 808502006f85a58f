// Sets superseded[i] where an index after i is the same. A hash table of twice as many slots as there are indices
// holds, for each distinct index, one more than the last position that has been seen with it. Whichever of two
// positions is the earlier gets the flag, so the order of the items does not matter.
#pragma own clear_position first_slot enter_position find_superseded
#include "lib/lanes.cl"
#include "lib/index.cl"

INLINE void clear_position(const Args* a, Index i) {
    global uint* slots = (global uint*)a->slots + 2 * (ulong)i;
    slots[0] = 0;
    slots[1] = 0;
    a->superseded[i] = 0;
}

// Two rounds, so that indices at any even distance scatter.
INLINE ulong first_slot(long index, ulong slots) {
    const ulong mixed = (ulong)index * 0x9e3779b97f4a7c15UL;
    return ((mixed ^ mixed >> 32) * 0x9e3779b97f4a7c15UL >> 24) % slots;
}

INLINE void enter_position(const Args* a, Index i) {
    const long index = checked_index(a, i);
    if (index < 0) return;
    volatile global uint* table = (volatile global uint*)a->slots;
    const ulong slots = 2 * (ulong)a->items;
    const uint own = i + 1;
    // After a fault, the links of a persistent kernel no longer wait for each other, so a slot may hold anything.
    const ulong first = first_slot(index, slots);
    for (ulong probe = first; probe < first + slots; ++probe) {
        volatile global uint* slot = table + (probe < slots ? probe : probe - slots);
        const uint holder = atomic_cmpxchg(slot, 0, own);
        if (holder == 0 || holder > a->items) return;
        if (checked_index(a, holder - 1) != index) continue;
        const uint rival = atomic_max(slot, own);
        a->superseded[clamp(rival, 1u, own) - 1] = 1;
        return;
    }
}

// Only a launch of one group can do both.
INLINE void find_superseded(const Args* a, int group, int groups, local uchar* scratch) {
    AWAIT_INPUTS();
#if CLEARS
    FOR_EACH_ITEM(i) clear_position(a, i);
#endif
#if CLEARS && ENTERS
    barrier(CLK_GLOBAL_MEM_FENCE);
#endif
#if ENTERS
    FOR_EACH_ITEM(i) enter_position(a, i);
#endif
}
