// An int that orders as the value does. The two zeros are equal, and NaN is above all.
#pragma own rank_of
INLINE Integer rank_of(Real value) {
#if INTEGERS
    return CONVERT(int, LANES, value);
#else
    const Integer bits = JOIN(as_int, LANES)(value), magnitude = bits & 0x7fffffff;
    return magnitude > 0x7f800000 ? (Integer)INT_MAX : bits < 0 ? -magnitude : magnitude;
#endif
}
