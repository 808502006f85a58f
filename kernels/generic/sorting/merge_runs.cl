// Merges neighbouring sorted runs of each row, as far as their first `limit` keys. An item writes `stretch` keys in a
// row. It finds by bisection how many keys of each run come before those, and merges on from there.
#include "generic/sorting/keys.cl"

INLINE void merge_runs(const Args* a, int group, int groups, local uchar* scratch) {
    const uint run = a->run, columns = a->columns, limit = a->limit, stretches = CEIL_DIV(columns, a->stretch);
    FOR_EACH_ITEM(item) {
        const uint row = item / stretches, first = item % stretches * a->stretch;
        const uint before = first & (2 * run - 1), left = first - before, right = min(left + run, columns);
        const uint left_count = min(right - left, limit), right_count = min(min(columns - right, run), limit);
        const uint end = min(min(left_count + right_count, limit), before + a->stretch);
        if (before >= end) continue;

        uint low = before - min(before, right_count), high = min(before, left_count);
        while (low < high) {
            const uint middle = (low + high) / 2;
            const bool comes_before = key_at(a, row, left + middle) < key_at(a, row, right + before - 1 - middle);
            low = comes_before ? middle + 1 : low;
            high = comes_before ? high : middle;
        }
        for (uint i = low, j = before - low; i + j < end;) {
            const ulong from_left = i < left_count ? key_at(a, row, left + i) : NO_KEY;
            const ulong from_right = j < right_count ? key_at(a, row, right + j) : NO_KEY;
            store_key(a, row, left + i + j, min(from_left, from_right));
            i += from_left < from_right, j += from_left > from_right;
        }
    }
}
