// A group finds the least `kept` keys of a tile, with a bitonic network in local memory. It sorts runs of that length,
// and then halves their number until one is left. Both lengths are powers of two.
#include "generic/sorting/keys.cl"

// Sorts bitonic runs, upward and downward by turns. Only one run in `spacing` is in use, and those have `count` keys.
INLINE void sort_bitonic_runs(local ulong* keys, uint count, uint run, uint spacing) {
    for (uint gap = run / 2; gap > 0; gap /= 2) {
        for (uint i = ITEM; i < count / 2; i += GROUP_SIZE) {
            const uint left = 2 * i - (i & (gap - 1)), at = (left & ~(run - 1)) * spacing + (left & (run - 1));
            const ulong low = min(keys[at], keys[at + gap]), high = max(keys[at], keys[at + gap]);
            const bool rising = (left & run) == 0;
            keys[at] = rising ? low : high;
            keys[at + gap] = rising ? high : low;
        }
        barrier(CLK_LOCAL_MEM_FENCE);
    }
}

INLINE void sort_tiles(const Args* a, int group, int groups, local uchar* scratch) {
    local ulong* keys = (local ulong*)scratch;
    const uint tile = a->tile, kept = a->kept, row = group / TILES, start = group % TILES * tile;
    for (uint i = ITEM; i < tile; i += GROUP_SIZE)
        keys[i] = start + i < a->columns ? key_at(a, row, start + i) : NO_KEY;
    barrier(CLK_LOCAL_MEM_FENCE);

    for (uint run = 2; run <= kept; run *= 2) sort_bitonic_runs(keys, tile, run, 1);
    // Of a rising run and a falling one, the lesser keys at each place are the least of both, and are bitonic.
    for (uint count = tile / 2, spacing = 2; count >= kept; count /= 2, spacing *= 2) {
        for (uint i = ITEM; i < count; i += GROUP_SIZE) {
            const uint at = (i & ~(kept - 1)) * spacing + (i & (kept - 1));
            keys[at] = min(keys[at], keys[at + spacing / 2 * kept]);
        }
        barrier(CLK_LOCAL_MEM_FENCE);
        sort_bitonic_runs(keys, count, kept, spacing);
    }
    STORE_KEPT(keys);
}
