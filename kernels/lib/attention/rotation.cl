// Rotary position embedding of one pair of a head. Pairs from TURNED_PAIRS on stay as they are.
#pragma own places_of cosine_and_sine angle_of rotation_of rotated

// The two places in a head that a pair takes.
INLINE int2 places_of(int pair) {
    return NEOX && pair < TURNED_PAIRS ? (int2)(pair, pair + TURNED_PAIRS) : (int2)(2 * pair, 2 * pair + 1);
}

// The cosine and sine of an angle within a turn of zero, to 2^-23. PoCL's own take ten times as long.
INLINE float2 cosine_and_sine(float angle) {
    const float shifted = fma(angle, 0.63661977f, 0x1.8p23f), quarters = shifted - 0x1.8p23f;
    const float x = fma(quarters, 4.3711388e-8f, fma(quarters, -1.5707964f, angle)), xx = x * x;
    // Taylor's series, within an eighth of a turn.
    const float c = 1 + xx * (-1.0f / 2 + xx * (1.0f / 24 + xx * (-1.0f / 720 + xx * (1.0f / 40320))));
    const float s = x + x * xx * (-1.0f / 6 + xx * (1.0f / 120 + xx * (-1.0f / 5040 + xx * (1.0f / 362880))));
    const int quarter = as_int(shifted);
    const float cosine = quarter & 1 ? -s : c, sine = quarter & 1 ? c : s;
    return (float2)(quarter & 2 ? -cosine : cosine, quarter & 2 ? -sine : sine);
}

INLINE float angle_of(const Args* a, long token, int pair) {
    float angle = LOAD(i32, 1, a->positions, token) * LOAD(f32, 1, a->frequencies, pair);
#ifdef SECTIONS
    // A pair has a frequency in one section only.
    UNROLL for (int section = 1; section < SECTIONS; ++section)
        angle += LOAD(i32, 1, a->positions, section * a->section_stride + token) *
                 LOAD(f32, 1, a->frequencies, section * TURNED_PAIRS + pair);
#endif
    return angle;
}

// The cosine and sine of a pair's angle, times the magnitude.
INLINE float2 rotation_of(const Args* a, long token, int pair) {
    if (pair >= TURNED_PAIRS) return (float2)(1, 0);
    const float angle = angle_of(a, token, pair);
    // Whole turns come off first, with 2 pi in two parts, since library functions are slow on large angles.
    const float turns = rint(angle * 0.15915494f);
    const float rest = fma(turns, 1.7484555e-7f, fma(turns, -6.2831855f, angle));
#ifdef __NV_CL_C_VERSION
    // Within one turn, this hardware is right to 2^-21.
    const float2 rotation = (float2)(native_cos(rest), native_sin(rest));
#else
    const float2 rotation = cosine_and_sine(rest);
#endif
#if MAGNIFIED
    return rotation * a->magnitude;
#else
    return rotation;
#endif
}

INLINE float2 rotated(float2 x, float2 rotation, int pair) {
    return pair < TURNED_PAIRS ? (float2)(x.x * rotation.x - x.y * rotation.y, x.x * rotation.y + x.y * rotation.x) : x;
}
