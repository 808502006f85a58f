// The gradient of attention's mask. An item takes one of its values, and sums over all the scores that it was added to.
#include "attention/backward_scores.cl"

INLINE float dot_of_rows(global const uchar* first, long first_row, global const uchar* second, long second_row,
                         int width) {
    float sum = 0;
    for (int i = 0; i < width; i += RUN)
        sum += JOIN(sum, RUN)(LOAD(f32, RUN, first, first_row * width + i) * LOAD(f32, RUN, second, second_row * width + i));
    return sum;
}

INLINE float score_gradient(const Args* a, long batch, int head, int query, int key) {
    const int length = length_of(a, batch), position = length - (int)a->queries + query;
    if (!SEES(position, key, length)) return 0;
    const long query_row = QUERY_ROW(batch, head, query), key_row = KEY_ROW(batch, head, key);
    const long row = RESULT_ROW(batch, head, query);
    const float capped = CAPPED(dot_of_rows(a->q, query_row, a->k, key_row, KEY_WIDTH) * a->scale, 1);
    const float score = SLOPED(MASKED(capped, batch, head, query, key), SLOPE_OF(head), (float)(position - key));
    const float weight = exp(score - MEASURE(row).x) * MEASURE(row).y;
    return weight * (dot_of_rows(a->g, query_row, a->v, key_row, VALUE_WIDTH) - DELTA(row));
}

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
                        total += score_gradient(a, batch, head, query, key);
        STORE(f32, 1, a->dmask, item, total);
    }
}
