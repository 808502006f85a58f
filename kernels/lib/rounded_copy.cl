// Copies a matrix of `columns` columns between the steps of a trial. The side that the planner has chosen may be in
// the rounded form of runtime/src/formats/rounding.hpp, at `halves` and `bands`. An item takes one value, or one of the
// zeros that pad a row's last block.
#include "lib/common.cl"

// A trial's values are ordinary, so one band holds them all.
#define ORDINARY_BAND 7
#define ORDINARY_PEAK 127

INLINE float load_half(const Args* a, global uchar* from, long at) {
    return a->has_bands ? LOAD(f16, 1, from, at) : LOAD(bf16, 1, from, at);
}

INLINE void store_half(const Args* a, global uchar* to, long at, float value) {
    if (a->has_bands)
        STORE(f16, 1, to, at, value);
    else
        STORE(bf16, 1, to, at, value);
}

INLINE float unit_of_band(int band) { return as_float((20 * max(band, 1) - 17) << 23); }

// If it `writes` the form, x and y are in f32. Otherwise y is in the type of the halves.
INLINE void rounded_copy(const Args* a, int group, int groups, local uchar* scratch) {
    FOR_EACH_ITEM(i) {
        const long row = i / a->padded_columns, column = i % a->padded_columns;
        const long woven_place = column / 128 * 128 + column % 32 / 2 * 8 + column / 32 % 4 * 2 + column % 2;
        const long place = a->is_woven ? woven_place : column;
        const long block = place / 64 * a->padded_rows + row, plain_at = row * a->columns + column;
        const long half_at = 64 * block + (place % 64 ^ row % 8 * 8);
        global int* band = (global int*)a->bands + block;
        global uchar* peak = a->bands + i / 32;
        const bool is_padding = column >= a->columns;
        if (a->writes) {
            const float value = is_padding ? 0 : LOAD(f32, 1, a->x, plain_at);
            if (a->has_plain && !is_padding) STORE(f32, 1, a->y, plain_at, value);
            if (!a->has_halves) continue;
            store_half(a, a->halves, half_at, a->has_bands ? value / unit_of_band(ORDINARY_BAND) : value);
            if (a->has_bands && a->is_woven && column % 32 == 0) *peak = ORDINARY_PEAK;
            if (a->has_bands && !a->is_woven && column % 64 == 0) *band = ORDINARY_BAND;
        } else if (!is_padding) {
            const bool has_unit = a->has_halves && a->has_bands;
            const float unit = has_unit ? unit_of_band(a->is_woven ? (*peak + 22) / 20 : *band) : 1;
            const float value = a->has_halves ? unit * load_half(a, a->halves, half_at) : LOAD(f32, 1, a->x, plain_at);
            store_half(a, a->y, plain_at, value);
        }
    }
}
