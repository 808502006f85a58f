// Where a padded or rolled y comes from. On each axis, position p of y is position p - before of x, and the MODE says
// what lies outside x. Axis 0 is the innermost.

#define CONSTANT 0
#define REFLECT 1
#define WRAP 2

// A position in x, or a negative number for the constant.
INLINE Position source_of(Position p, Position before, Position extent) {
    p -= before;
    if (MODE == REFLECT) return p < 0 ? -p : p < extent ? p : 2 * (extent - 1) - p;
    if (MODE == WRAP) return p < 0 ? p + extent : p;
    return p < extent ? p : -1;
}

// OUTER_AXES has an AXIS for each axis of the rows, and the last of them is an OUTERMOST.
#define MOVE_TO(k, p)                                                        \
    {                                                                        \
        const Position source = source_of(p, a->before##k, a->extent##k); \
        inside &= source >= 0, start += source * (long)a->stride##k;         \
    }
#define AXIS(k) MOVE_TO(k, rest % a->size##k) rest /= a->size##k;
#define OUTERMOST(k) MOVE_TO(k, rest)
