// Norms rows if NORMED, and stores them in the forms that their readers want: as they are if Y_PLAIN, in 16 bits if
// Y_ROUNDED, and as three planes of bf16 parts if Y_PARTS. A TEAM of items keeps a row in its registers, and 16
// neighbours have a block of 64 columns. Without a norm, several teams may share a long row.
#include "nvidia/rounded.cl"
#include "lib/product/activations.cl"

#define TEAM_COLUMNS (4 * TEAM * STEPS)
#define BLOCKS CEIL_DIV(COLUMNS, 64)
#define PIECES CEIL_DIV(COLUMNS, TEAM_COLUMNS)

INLINE void store_forms(const Args* a, int row, int column, float4 y, bool is_wanted) {
#if Y_PLAIN
    if (is_wanted && column < COLUMNS) STORE(Y_TYPE, 4, a->y, (long)row * COLUMNS + column, y);
#endif
    is_wanted = is_wanted && column < 64 * BLOCKS;
#if Y_BANDS
    const int band = band_of(max_over_lanes(greatest4(fabs(y)), 1, 16));
    y *= units_in_one(band);
    if (is_wanted && column % 64 == 0) ((global int*)a->y_bands)[block_number(row, column, a->y_rows)] = band;
#endif
#if Y_ROUNDED
    if (is_wanted) *(global uint2*)(a->y_halves + rounded_at(row, column, a->y_rows)) = JOIN(pack_four_, Y_HALF)(y);
#endif
#if Y_PARTS
    UNROLL for (int part = 0; part < 3; ++part) {
        const uint2 halves = take_part(&y, part);
        if (is_wanted) *(global uint2*)(a->y_halves + rounded_at(row, 64 * BLOCKS * part + column, a->y_rows)) = halves;
    }
#endif
}

INLINE void round_rows(const Args* given, int group, int groups, local uchar* scratch) {
    Args known = *given;
#if PATCHES
    // Sizes that the compiler knows cost no divisions.
    known.channels = CHANNELS, known.taps_x = TAPS_X;
#endif
    const Args* a = &known;
#define FOR_EACH_STEP UNROLL for (int step = 0, column = first_column; step < STEPS; ++step, column += 4 * TEAM)
    const long team = (long)group * (GROUP_SIZE / TEAM) + ITEM / TEAM;
    const int row = min(team / PIECES, a->tokens - 1L), first_column = team % PIECES * TEAM_COLUMNS + ITEM % TEAM * 4;
    const Start start = START_OF(row);
    float4 x[STEPS];
    FOR_EACH_STEP x[step] = load_x(a, start, column);
#if NORMED
    local float* slots = (local float*)scratch;
    float mean = 0, squares = 0;
    if (CENTERED) {
        FOR_EACH_STEP mean += sum4(x[step]);
        mean = sum_over_team(mean, slots, TEAM) / COLUMNS;
    }
    FOR_EACH_STEP x[step] = centered(a, x[step], column, mean), squares += sum4(x[step] * x[step]);
    const float factor = rsqrt(sum_over_team(squares, slots + WARPS, TEAM) / COLUMNS + a->eps);
    FOR_EACH_STEP x[step] = normalized(a, x[step], column, factor);
#endif
    FOR_EACH_STEP store_forms(a, row, column, x[step], team / PIECES < a->tokens);
}
