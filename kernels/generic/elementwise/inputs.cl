// How a map loads input k at position i of its output, in floats or in longs. See `pass_input` in
// ops/src/families/generic/map.cpp.
#pragma own quotient_of

// i / d, for both below 2^31, where `inverse` is 2^62 / d + 1. A GPU has no instruction that divides, and at some
// twenty for each axis of each input, its arithmetic would not keep up with its memory.
INLINE int quotient_of(uint i, long inverse) {
    return ((ulong)i * (uint)(inverse >> 32) + mul_hi(i, (uint)inverse)) >> 30;
}

#define DENSE_INPUT(scalar, k) CONVERT(scalar, LANES, LOAD(X##k##_TYPE, LANES, a->x##k, X##k##_AT(i)))
// With such an input, a vector has one lane.
#define REVERSED_INPUT DENSE_INPUT
#define REPEATED_INPUT(scalar, k) CONVERT(scalar, 1, LOAD(X##k##_TYPE, 1, a->x##k, X##k##_AT(i)))
#define TURNED_INPUT(scalar, k) CONVERT(scalar, LANES, held)
