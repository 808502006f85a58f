// What the kernels of attention's backward pass share. They compute each score again, so none is ever stored.
//
// q, k, v and g, which is the result's gradient, are dense f32 [batch, heads, tokens, width]. Each head of each query
// has a delta, which is g·y, and a measure of its softmax: the greatest score, and the inverse of the total.
#include "lib/attention/scores.cl"
#include "lib/lanes.cl"

#define SHARING (HEADS / KEY_HEADS)
#define QUERY_ROW(batch, head, query) (((batch) * HEADS + (head)) * a->queries + (query))
#define KEY_ROW(batch, head, key) (((batch) * KEY_HEADS + (head) / SHARING) * a->keys + (key))
// Among the deltas and measures, which lie as the result does.
#define RESULT_ROW(batch, head, query) (((batch) * a->queries + (query)) * HEADS + (head))
#define DELTA(row) LOAD(f32, 1, a->deltas, row)
#define MEASURE(row) ((global float2*)a->measures)[row]

// The slope of a capped score, by the product of q and k.
#if SOFT_CAPPED
#define SCORE_SLOPE(capped) (a->scale * (1 - ((capped) / a->soft_cap) * ((capped) / a->soft_cap)))
#else
#define SCORE_SLOPE(capped) a->scale
#endif
