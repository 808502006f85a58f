// A group of one item finds the least `kept` keys of a tile. It holds them in order, so that one comparison with the
// last of them rules out nearly every other key.
#pragma own keep_least
#include "generic/sorting/keys.cl"

INLINE void keep_least(const Args* a, int group, int groups, local uchar* scratch) {
    local ulong* least = (local ulong*)scratch;
    const uint row = group / TILES, start = group % TILES * a->tile, end = min(start + a->tile, (uint)a->columns);
    for (uint i = 0; i < a->kept; ++i) least[i] = NO_KEY;
    for (uint column = start; column < end; ++column) {
        const ulong key = key_at(a, row, column);
        uint place = a->kept - 1;
        if (key >= least[place]) continue;
        for (; place > 0 && key < least[place - 1]; --place) least[place] = least[place - 1];
        least[place] = key;
    }
    STORE_KEPT(least);
}
