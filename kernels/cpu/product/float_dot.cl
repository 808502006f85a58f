// The products in f32 of a band's groups with one token's Block.
#pragma own float_dot

// Formats whose words are two f16 values each, or soon become that.
#define IS_HALF_f16 1
#ifdef HALF_PAIR_UNIT
#define PAIR_OF_HALVES(group, i) half_pair(group, i)
#define UNIT_OF_HALVES(group) HALF_PAIR_UNIT(group)
#elif defined(VALUE_BYTES) && JOIN(IS_HALF_, MATRIX_TYPE)
#define PAIR_OF_HALVES(group, i) (group)->words[i]
#define UNIT_OF_HALVES(group) 1.0f
#endif

INLINE Real float_dot(const Group* group, BLOCK_SPACE const Block* x) {
    // A lone sum would make each addition wait for the last.
    Real parts[4] = {0, 0, 0, 0};
#ifdef PAIR_OF_HALVES
    // Parting the halves would take longer than converting them, so a row has two lanes until the end.
    UNROLL for (int i = 0; i < 16; ++i) {
        const Word halves = PAIR_OF_HALVES(group, i);
        const Real both = JOIN(as_float, LANES)(((Longs)as_long(vload2(i, x->values))).lo);
        parts[i % 2 * 2] += HALF_TO_REAL(JOIN(as_ushort, LANES)(halves.lo)) * both;
        parts[i % 2 * 2 + 1] += HALF_TO_REAL(JOIN(as_ushort, LANES)(halves.hi)) * both;
    }
    const Real low = parts[0] + parts[2], high = parts[1] + parts[3];
    return ((Real)(low.even, high.even) + (Real)(low.odd, high.odd)) * UNIT_OF_HALVES(group);
#else
    Weights weights;
    unpack(&weights, group);
    UNROLL for (int i = 0; i < 32; ++i) parts[i % 4] += weights.values[i] * x->values[i];
    return parts[0] + parts[1] + (parts[2] + parts[3]);
#endif
}
