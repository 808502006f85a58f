// Where the windows of a convolution, a pool or im2col lie. See `Windows` in ops/src/defs/image/windows.hpp.
//
// The work falls into parts, one for each group of channels and each phase. A part is a matrix product of
// w[filter, term] and x[term, pixel], in which a term is a channel and a tap, and a pixel is a place in the batch.
// The address of an x is the sum of its term's and its pixel's. Either may be negative, so an Index wraps around.

// The row of a term or a pixel past the last. It is outside every image.
#define NOWHERE 0x40000000u

// Along one axis. A transposed convolution has a phase for each remainder of its outputs by the stride, and only some
// taps reach each. All else has one phase.
typedef struct {
    int first_output, first_tap, taps;
    // The input that the first tap gives to the first output.
    int origin;
} Phase;

typedef struct {
    Phase down, across;
    Index group, terms;
} Part;

typedef struct {
    Index outer;
    int row, column;
} Place;

typedef struct {
    Index x, y;
    uint row, column;
} Pixel;

typedef struct __attribute__((aligned(16))) {
    Index x, w;
    uint row, column;
} Term;

INLINE Phase phase_of(int number, int phases, int taps, int tap_step, int dilation, int padding) {
    if (phases == 1) return (Phase){0, 0, taps, -padding};
    for (int tap = 0; tap < min(taps, tap_step); ++tap) {
        const int shift = number + tap * dilation - padding;
        if (shift % phases == 0) return (Phase){number, tap, CEIL_DIV(taps - tap, tap_step), shift / phases};
    }
    return (Phase){number, 0, 0, 0};
}

INLINE Part part_of(const Args* a, Index group, uint phase) {
    const int down = phase == 0 ? 0 : phase / a->phases_x;
    Part part;
    part.down = phase_of(down, a->phases_y, a->taps_y, a->tap_step_y, a->dilation_y, a->padding_y);
    part.across =
        phase_of(phase - down * a->phases_x, a->phases_x, a->taps_x, a->tap_step_x, a->dilation_x, a->padding_x);
    part.group = group;
    part.terms = (Index)a->channels * part.down.taps * part.across.taps;
    return part;
}

INLINE Place place_of(Index number, uint rows, uint columns) {
    const Index line = number / max(columns, 1u), outer = line / max(rows, 1u);
    return (Place){outer, line - outer * rows, number - line * columns};
}

INLINE void advance(Place* place, int rows, int columns) {
    if (++place->column < columns) return;
    place->column = 0;
    if (++place->row == rows) place->row = 0, ++place->outer;
}

INLINE int output_row(const Args* a, const Part* part, int row) { return part->down.first_output + row * a->phases_y; }
INLINE int output_column(const Args* a, const Part* part, int column) {
    return part->across.first_output + column * a->phases_x;
}

// All phases have the same grid, so its last row and column may lie past the outputs. Such a pixel is NOWHERE.
INLINE Pixel pixel_at(const Args* a, const Part* part, Place place) {
    const int row = part->down.origin + place.row * a->stride_y,
              column = part->across.origin + place.column * a->stride_x;
    const int y_row = output_row(a, part, place.row), y_column = output_column(a, part, place.column);
    Pixel pixel;
    pixel.x = part->group * a->x_group + place.outer * a->x_outer + (Index)row * a->x_row + (Index)column * a->x_column;
    pixel.y =
        part->group * a->y_group + place.outer * a->y_outer + (Index)y_row * a->y_row + (Index)y_column * a->y_column;
    pixel.row = place.outer < (Index)a->outers && y_row < a->outputs_y && y_column < a->outputs_x ? row : NOWHERE;
    pixel.column = column;
    return pixel;
}
INLINE Pixel pixel_of(const Args* a, const Part* part, Index number) {
    return pixel_at(a, part, place_of(number, a->grid_y, a->grid_x));
}

INLINE Term term_at(const Args* a, const Part* part, Place place) {
    const int row = place.row * a->reach_y, column = place.column * a->reach_x;
    const Index w_row = part->down.first_tap + place.row * a->tap_step_y,
                w_column = part->across.first_tap + place.column * a->tap_step_x;
    Term term;
    term.x = place.outer * a->x_channel + (Index)row * a->x_row + (Index)column * a->x_column;
    term.w = part->group * a->w_group + place.outer * a->w_channel + w_row * a->w_row + w_column * a->w_column;
    term.row = row, term.column = column;
    return term;
}
INLINE Term term_of(const Args* a, const Part* part, Index number, Index end) {
    Term term = term_at(a, part, place_of(number, part->down.taps, part->across.taps));
    if (number >= end) term.row = NOWHERE;
    return term;
}

// Whether the term finds an x for the pixel, and not padding.
INLINE bool meet(const Args* a, Pixel pixel, Term term) {
    return (pixel.row + term.row < (uint)a->size_y) & (pixel.column + term.column < (uint)a->size_x);
}

#define BIAS_OF(part, filter) (a->biased ? LOAD(BIAS_TYPE, 1, a->bias, (part)->group * a->filters + (filter)) : 0.0f)
