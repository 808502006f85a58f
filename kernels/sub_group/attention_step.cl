// One token's work on a KV cache. A group takes a share of one head of keys, with all the heads of q that use it. The
// group that will read the new row turns k and writes it and v, so no group waits for another.
#define KEY_WIDTH WIDTH
#define VALUE_WIDTH WIDTH
#define KEYS_TYPE KEY_CACHE_TYPE
#define VALUES_TYPE VALUE_CACHE_TYPE
#define CAUSAL 1
#include "sub_group/share.cl"
#include "lib/index.cl"

#if TURNED
#include "lib/attention/rotation.cl"
#else
#define places_of(pair) (int2)(2 * (pair), 2 * (pair) + 1)
#define rotation_of(a, token, pair) (float2)(1, 0)
#define rotated(x, rotation, pair) (x)
#endif

#define LOAD_PAIR(type, base, head, places) \
    (float2)(LOAD(type, 1, base, (head) * WIDTH + (places).x), LOAD(type, 1, base, (head) * WIDTH + (places).y))

INLINE void store_in_cache(global uchar* cache, long start, int2 places, float2 values) {
    STORE(KEYS_TYPE, 1, cache, start + places.x, values.x);
    STORE(KEYS_TYPE, 1, cache, start + places.y, values.y);
}

INLINE void attention_step(const Args* a, int group, int groups, local uchar* scratch) {
    const long row = HAS_FAULT() ? -1 : checked_index(a, 0);
    if (row < 0) return;
    local Scratch* own = (local Scratch*)scratch + SUB_GROUP;
    const Share share = locate_share(a, group);
    const bool is_seen = row >= FIRST_SEEN(share.length - 1) && row < share.length;
    const bool writes = SUB_GROUP == 0 && (is_seen ? row >= share.begin && row < share.end : share.split == 0);

    for (int pair = LANE; pair < WIDTH / 2; pair += SUB_GROUP_SIZE) {
        const int2 places = places_of(pair);
        const float2 rotation = rotation_of(a, 0, pair);
        FOR_EACH_ROW(i) {
            const int head = head_of(a, &share, share.first_row + i);
            const float2 q = rotated(LOAD_PAIR(Q_TYPE, a->q, head, places), rotation, pair);
            ((local float*)own->q)[places.x * LANES + i] = q.x, ((local float*)own->q)[places.y * LANES + i] = q.y;
        }
        if (!writes) continue;
        const long start = (row * KEY_HEADS + share.key_head) * WIDTH;
        const float2 k = rotated(LOAD_PAIR(K_TYPE, a->k, share.key_head, places), rotation, pair);
        store_in_cache(a->key_cache, start, places, k);
        store_in_cache(a->value_cache, start, places, LOAD_PAIR(V_TYPE, a->v, share.key_head, places));
    }
    barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);

    const int head_bytes = share.key_head * WIDTH * BYTES_OF(KEYS_TYPE);
    const Head keys = {a->key_cache + head_bytes, KEY_HEADS * WIDTH}, values = {a->value_cache + head_bytes, keys.step};
    attend_share(a, &share, keys, values, own);
}
