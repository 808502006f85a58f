// `power_of`: pow on vectors of `Real`, within OpenCL's error bound. It uses transcendental.cl.
#pragma own power_from_size log_curve power_of

// x^y with the special cases of C, given the `size` that exp(y log|x|) comes to.
INLINE Real power_from_size(Real size, Real x, Real y) {
    size = ((fabs(x) == 1.0f) & (fabs(y) == INFINITY)) ? (Real)1 : size;
    // From 2^24 on, every float is even.
    const Real degree = fabs(y) < 0x1p24f ? fabs(y) : (Real)0x1p24f;
    const JOIN(int, LANES) whole = CONVERT(int, LANES, degree);
    size = TO_REAL(whole) == degree ? FROM_BITS(BITS_OF(size) | (BITS_OF(x) & whole << 31))
                                    : ((x < 0.0f) & (x > -INFINITY)) ? (Real)NAN : size;
    return ((x == 1.0f) | (y == 0.0f)) ? (Real)1 : size;
}

#ifdef OWN_POLYNOMIALS
// log(1 + f) is 2s + s * log_curve(s), where s = f / (2 + f).
INLINE Real log_curve(Real s) {
    const Real z = s * s;
    return z * (0.666666756f + z * (0.399988777f + z * (0.286168847f + z * (0.214276582f + z * 0.243009338f))));
}

// exp magnifies an error in y log|x| up to 88 times, so each step carries what its rounding lost.
INLINE Real power_of(Real x, Real y) {
    Real n;
    const Real f = less_exponent(fabs(x), &n), inverse = 1.0f / (2.0f + f);
    const Real s = f * inverse, s_lost = ((f - 2.0f * s) - s * f) * inverse;
    const Real high = n * LN2_HIGH + 2.0f * s, high_lost = (n * LN2_HIGH - high) + 2.0f * s;
    const Real low = high_lost + (n * LN2_LOW + (2.0f * s_lost + s * log_curve(s)));
    const Real logarithm = high + low, product = y * or_special_log(logarithm, fabs(x));
    const Real lost = (y * logarithm - product) + y * (low - (logarithm - high));
    return power_from_size(exp_of(product) * (fabs(product) < 128.0f ? 1.0f + lost : (Real)1), x, y);
}

#elif defined(__NV_CL_C_VERSION)
// Near 1, the hardware's logarithm is off by up to 2^-22. The exponent magnifies that, so it must be small.
INLINE Real power_of(Real x, Real y) {
    if (MAX_OF_LANES(fabs(y)) > 3.0f) return pow(x, y);
    Real n;
    const Real logarithm = or_special_log(native_log2(1.0f + less_exponent(fabs(x), &n)), fabs(x));
    const float bias = ROUNDER + 2 * 127;
    const Real rounded = clamp(y * n, -250.0f, 250.0f) + bias;
    const Real rest = fma(y, logarithm, fma(y, n, bias - rounded));
    return power_from_size(times_power_of_two(native_exp2(rest), BITS_OF(rounded)), x, y);
}

#else
INLINE Real power_of(Real x, Real y) { return pow(x, y); }
#endif
