// The arithmetic of a product in f32, for weights of any format. See product.cl.
#pragma own Block Weights peak_of make_block unpack
#define HAS_RESTS 0

typedef struct {
    float values[32];
} Block;

typedef struct {
    Real values[32];
} Weights;

INLINE float peak_of(const Values* values) { return 0; }

INLINE float4 make_block(BLOCK_SPACE Block* block, Values* values, float peak) {
    UNROLL for (int i = 0; i < 32 / LANES; ++i) JOIN(vstore, LANES)(values->vectors[i], i, block->values);
    return 0;
}

INLINE void unpack(WEIGHT_SPACE Weights* weights, const Group* group) {
    UNROLL for (int i = 0; i < 32; ++i) {
#if QUANT_BITS
        const Integer whole = JOIN(as_int, LANES)(quants(group, i / 4) >> i % 4 * 8 & 255u) - QUANT_ZERO;
        const Real scaled = TO_REAL(whole) * scale(group, i / 16);
        weights->values[i] = HAS_OFFSET ? scaled + offset(group, i / 16) : scaled;
#else
        weights->values[i] = float_value(group, i);
#endif
    }
}
