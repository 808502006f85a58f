// What the attention kernels on a CPU share. They walk the keys KEY_BLOCK at a time, with a running softmax, and pass
// over a block that the mask hides.
#pragma own Head HeldKeys hold_keys has_whole_masks masks_from raised softmax_weight
#include "lib/attention/cache.cl"
#include "lib/attention/scores.cl"
#include "lib/vectors.cl"

#define SHARING (HEADS / KEY_HEADS)
// Walks a row by vectors. If they do not divide it, the last overlaps the one before.
#define FOR_EACH_COLUMN(column, width) \
    for (int next_ = 0, column; column = min(next_, (width) - LANES), next_ < (width); next_ += LANES)

// One head of one sequence's keys, and the positions to walk.
typedef struct {
    long batch;
    int number, length, begin, end;
} Head;

// A block of its keys and values as f32.
typedef struct __attribute__((aligned(4 * LANES))) {
    float keys[KEY_BLOCK][KEY_WIDTH], values[KEY_BLOCK][VALUE_WIDTH];
} HeldKeys;

#define HOLD_FLOATS(type, to, row, width) \
    UNROLL FOR_EACH_COLUMN(c, width) JOIN(vstore, LANES)(UNALIGNED(type, row, c), 0, (to) + c);
#define HOLD_BLOCKS(name, to, row, width)                                                 \
    for (int c = 0; c < (width); c += 32) {                                                \
        float4 block[8];                                                                   \
        decode_block_##name((row) + name##_BYTES(c), block);                               \
        UNROLL for (int j = 0; j < 8; ++j) ((local float4*)(to))[c / 4 + j] = block[j];    \
    }

// Holds `count` keys from `first` on, and repeats the last up to a multiple of `multiple`.
INLINE void hold_keys(const Args* a, local HeldKeys* held, const Head* head, int first, int count, int multiple) {
    global const uchar *keys = K_ROW(head->batch, head->number, 0), *values = V_ROW(head->batch, head->number, 0);
    const long key_step = K_BYTES(STRIDE(k, token)), value_step = V_BYTES(STRIDE(v, token));
    for (int i = 0; i < CEIL_DIV(count, multiple) * multiple; ++i) {
        const int key = first + min(i, count - 1), later = key + 16;
        // One head's rows lie too far apart for the hardware to foresee.
        const long row = row_of_key(a, head->batch, key),
                   later_row = row_of_key(a, head->batch, IN_ORDER ? later : min(later, head->end - 1));
        PREFETCH_BYTES(keys + later_row * key_step, K_BYTES(KEY_WIDTH));
        PREFETCH_BYTES(values + later_row * value_step, V_BYTES(VALUE_WIDTH));
#if K_QUANTIZED
        HOLD_BLOCKS(K, held->keys[i], keys + row * key_step, KEY_WIDTH)
#else
        HOLD_FLOATS(K_TYPE, held->keys[i], keys + row * key_step, KEY_WIDTH)
#endif
#if V_QUANTIZED
        HOLD_BLOCKS(V, held->values[i], values + row * value_step, VALUE_WIDTH)
#else
        HOLD_FLOATS(V_TYPE, held->values[i], values + row * value_step, VALUE_WIDTH)
#endif
    }
}

#ifdef MASK_TYPE
// Whether the masks of LANES keys from this one on lie side by side.
INLINE bool has_whole_masks(const Args* a, int key) { return MASK_STEP && SLOT_OF(key) <= a->keys - LANES; }

// One row's masks of LANES keys from `first` on, with -inf for those from `end` on.
INLINE Real masks_from(const Args* a, long row, int first, int end) {
    Real masks;
    if (has_whole_masks(a, first)) {
        masks = UNALIGNED(MASK_TYPE, a->mask, row + SLOT_OF(first));
    } else {
        float each[LANES];
#pragma nounroll
        for (int i = 0; i < LANES; ++i) each[i] = mask_of(a, row, min(first + i, end - 1));
        masks = JOIN(vload, LANES)(0, each);
    }
    return LANE_NUMBERS < end - first ? masks : (Real)(-INFINITY);
}
#endif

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
