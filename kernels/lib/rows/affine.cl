// A norm's factor for a sum of squares, and its gain and bias, where it has them. `load(type, base, column)` reads as
// many values as the caller works on.

#ifdef UNIT_LENGTH
#define NORM_FACTOR(squares) (1 / (sqrt(squares) < a->eps ? a->eps : sqrt(squares)))
#else
#define NORM_FACTOR(squares) rsqrt((squares) / a->columns + a->eps)
#endif

#ifdef GAIN_TYPE
#define WITH_GAIN(value, load, column) ((value) * load(GAIN_TYPE, a->gain, column))
#else
#define WITH_GAIN(value, load, column) (value)
#endif

#ifdef BIAS_TYPE
#define AFFINE(value, load, column) (WITH_GAIN(value, load, column) + load(BIAS_TYPE, a->bias, column))
#else
#define AFFINE(value, load, column) WITH_GAIN(value, load, column)
#endif
