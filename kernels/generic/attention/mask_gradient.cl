// The gradient of attention's mask. An item takes one of its values, and sums over all the scores that it was added to.
#include "generic/attention/backward_pairs.cl"

INLINE float score_gradient(const Args* a, Pair pair) { return is_seen(a, pair) ? slopes_of(a, pair).by_score : 0; }

// The positions of an axis of the scores that one of the mask's serves: itself, or all if the mask has only one.
#define FOR_EACH_SERVED(i, at, mask_size, size) for (int i = (at); i < ((mask_size) == 1 ? (size) : (at) + 1); ++i)

INLINE void mask_gradient(const Args* a, int group, int groups, local uchar* scratch) {
    FOR_EACH_ITEM(item) {
        const Index line = item / a->mask_keys, plane = line / a->mask_queries;
        float total = 0;
        FOR_EACH_SERVED(batch, (int)(plane / a->mask_heads), a->mask_batches, a->batches)
            FOR_EACH_SERVED(head, (int)(plane % a->mask_heads), a->mask_heads, HEADS)
                FOR_EACH_SERVED(query, (int)(line % a->mask_queries), a->mask_queries, a->queries)
                    FOR_EACH_SERVED(key, (int)(item % a->mask_keys), a->mask_keys, a->keys)
                        total += score_gradient(a, (Pair){batch, head, query, key});
        STORE(f32, 1, a->dmask, item, total);
    }
}
