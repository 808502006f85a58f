// What the attention kernels on a CPU share. They walk the keys KEY_BLOCK at a time, with a running softmax.
#pragma own Head HeldKeys hold_keys raised softmax_weight
#include "lib/attention/cache.cl"
#include "lib/attention/scores.cl"
#include "lib/vectors.cl"

#define SHARING (HEADS / KEY_HEADS)
// A step reads its caches, where k and v are only the new rows.
#ifdef KEY_CACHE_TYPE
#define KEY_ROW_BYTES (KEY_WIDTH * BYTES_OF(KEY_CACHE_TYPE))
#define VALUE_ROW_BYTES KEY_ROW_BYTES
#else
#define KEY_CACHE_TYPE K_TYPE
#define VALUE_CACHE_TYPE V_TYPE
#define KEY_ROW_BYTES K_BYTES(KEY_WIDTH)
#define VALUE_ROW_BYTES V_BYTES(VALUE_WIDTH)
#endif

// The keys and values of one head, with the bytes from each to the next.
typedef struct {
    global const uchar *keys, *values;
    long key_step, value_step;
} Head;

// A block of them as f32.
typedef struct {
    Real keys[KEY_BLOCK][KEY_WIDTH / LANES];
    Real values[KEY_BLOCK][VALUE_WIDTH / LANES];
} HeldKeys;

#define HOLD_FLOATS(type, to, row, width) \
    UNROLL for (int c = 0; c < (width) / LANES; ++c) (to)[c] = UNALIGNED(type, row, c * LANES);
#define HOLD_BLOCKS(name, to, row, width)                                                 \
    for (int c = 0; c < (width); c += 32) {                                                \
        float4 values[8];                                                                  \
        decode_block_##name((row) + name##_BYTES(c), values);                              \
        UNROLL for (int j = 0; j < 8; ++j) ((local float4*)(to))[c / 4 + j] = values[j];   \
    }

// Holds `count` keys from `first` on, and repeats the last up to a multiple of `multiple`.
INLINE void hold_keys(local HeldKeys* held, const Head* head, int first, int count, int multiple) {
    for (int i = 0; i < CEIL_DIV(count, multiple) * multiple; ++i) {
        const int key = first + min(i, count - 1);
        global const uchar *k = head->keys + key * head->key_step, *v = head->values + key * head->value_step;
        // One head's rows lie too far apart for the hardware to foresee.
        prefetch_bytes(k + KEY_BLOCK / 2 * head->key_step, KEY_ROW_BYTES);
        prefetch_bytes(v + KEY_BLOCK / 2 * head->value_step, VALUE_ROW_BYTES);
#if K_QUANTIZED
        HOLD_BLOCKS(K, held->keys[i], k, KEY_WIDTH)
#else
        HOLD_FLOATS(KEY_CACHE_TYPE, held->keys[i], k, KEY_WIDTH)
#endif
#if V_QUANTIZED
        HOLD_BLOCKS(V, held->values[i], v, VALUE_WIDTH)
#else
        HOLD_FLOATS(VALUE_CACHE_TYPE, held->values[i], v, VALUE_WIDTH)
#endif
    }
}

// One instruction, where fmax takes three. A NaN score is passed over here, and comes out through its weight.
INLINE Real raised(Real peak, Real score) { return score > peak ? score : peak; }

// exp(gap) for a score's gap to the peak, which is never positive. That makes it half the work of PoCL's own.
INLINE Real softmax_weight(Real gap) {
    // Adding this leaves the nearest power of two in the low bits, as a float's exponent.
    const float shifter = 0x1.8p23f + 127;
    const Real shifted = gap * M_LOG2E_F + shifter, x = gap - (shifted - shifter) * M_LN2_F;
    const Real tail = 1.0f / 6 + x * (1.0f / 24 + x * (1.0f / 120 + x * (1.0f / 720)));
    const Real series = 1.0f + x * (1.0f + x * (0.5f + x * tail));
    return gap < -87.0f ? (Real)0 : series * JOIN(as_float, LANES)(JOIN(as_uint, LANES)(shifted) << 23);
}

#define HEAD_OF_OPERANDS(batch, head)                                  \
    {a->k + K_BYTES((batch) * a->k_batch + (head) * (long)a->k_head), \
     a->v + V_BYTES((batch) * a->v_batch + (head) * (long)a->v_head), K_BYTES(a->k_token), V_BYTES(a->v_token)}
