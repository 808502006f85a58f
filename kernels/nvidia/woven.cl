// Writes rows in the woven form that runtime/src/formats/rounding.hpp describes. Neighbouring lanes find the peak of a
// group of 32 columns, and all of them round their values with its band.
#pragma once
#include "nvidia/rounded.cl"

// The byte that stands for a group's greatest size, and its band.
INLINE int peak_of(float greatest) { return greatest == 0 ? 0 : max(as_int(greatest) >> 23, 1); }
INLINE int band_of_peak(int peak) { return (peak + 22) / BAND_BITS; }

// The byte at which the pair of values from an even column lies. `rows` is the padded number.
INLINE long woven_at(uint row, uint column, uint rows) {
    return rounded_at(row, column / 128 * 128 + column % 32 * 4 + column / 32 % 4 * 2, rows);
}

// Leaves the peak of a group that `lanes` neighbours share, and returns the factor for its values. All lanes of the
// warp must call it.
INLINE float keep_peak(global uchar* peak_at, float greatest, int lanes, bool is_wanted) {
    const int peak = peak_of(max_over_lanes(greatest, 1, lanes));
    if (is_wanted && LANE % lanes == 0) *peak_at = peak;
    return units_in_one(band_of_peak(peak));
}
#define PEAK_AT(row, column) (a->y_peaks + (row) * a->y_groups + (column) / 32)
