// The functions that elementwise expressions call, on vectors of `Real`.
#pragma own greater_of lesser_of relu absolute silu gelu gelu_erf hardsigmoid

#define ONE_IF(condition) ((condition) ? (Real)1 : (Real)0)

// Unlike fmax and fmin, these pass NaN on.
INLINE Real greater_of(Real x, Real y) { return ((x > y) | (x != x)) ? x : y; }
INLINE Real lesser_of(Real x, Real y) { return ((x < y) | (x != x)) ? x : y; }

INLINE Real relu(Real x) { return x < (Real)0 ? (Real)0 : x; }

#if INTEGERS
INLINE Real absolute(Real x) { return x < (Real)0 ? -x : x; }
#else
#include "lib/elementwise/transcendental.cl"
#include "lib/elementwise/power.cl"

INLINE Real absolute(Real x) { return fabs(x); }

INLINE Real silu(Real x) { return x / one_plus_exp(-x); }

// (1 + tanh(u)) / 2 is the sigmoid of 2u, which saturates without ever dividing infinity by infinity.
INLINE Real gelu(Real x) { return x / one_plus_exp(x * (-1.5957691216f - 0.0713548163f * x * x)); }

// The normal distribution's tail, to 1e-7, by formula 26.2.17 of Abramowitz and Stegun. PoCL's erf is far slower.
INLINE Real gelu_erf(Real x) {
    const Real t = 1.0f / (1.0f + 0.2316419f * fabs(x));
    const Real series = 0.31938153f + t * (-0.356563782f + t * (1.781477937f + t * (-1.821255978f + t * 1.330274429f)));
    const Real tail = 0.39894228f * exp_of_gap(-0.5f * x * x) * t * series;
    return x * (x < 0.0f ? tail : 1.0f - tail);
}

INLINE Real hardsigmoid(Real x) { return lesser_of(relu(x + 3.0f) * (1.0f / 6), (Real)1); }
#endif
