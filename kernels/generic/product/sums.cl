// The products of a backward pass: y[row, column] = the sum over terms of g[row, term] * w[term, column]. So w is read
// across its rows, through its format's decoder and in whatever layout it has. g and y are dense f32.
//
// A group takes TILE_WIDTH columns of one matrix of y, and every a->row_tiles-th tile of TILE_HEIGHT of its rows.
//   plain         A matrix is one of the batch.
//   BY_EXPERT     A matrix is an expert's, and its rows are the choices of that expert.
//   INTO_EXPERTS  The gradient of the experts themselves. The terms are an expert's choices, g lies transposed, and
//                 mul_mat_id's x stands for w.
// a->order sorts the choices by their experts.
#if TILE_ROWS && GROUP_SIZE > 1
#define CODEBOOK_SPACE global
#endif
#include "lib/lanes.cl"
#include "formats/matrix.cl"

typedef struct {
    long matrix, first_column;
    int first_row, rows, terms;
    // Where the expert's choices begin in the order.
    int first_choice;
} Share;

#if BY_EXPERT || INTO_EXPERTS
#define CHOICE(share, i) (long)LOAD(i32, 1, a->order, (share)->first_choice + (i))

INLINE int choices_before(const Args* a, long expert) {
    int low = 0;
    for (int high = a->choices; low < high;) {
        const int middle = low + (high - low) / 2;
        if (LOAD(IDS_TYPE, 1, a->ids, LOAD(i32, 1, a->order, middle)) < expert)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

INLINE void find_choices(const Args* a, int group, Share* share) {
    for (int i = ITEM; group == 0 && i < a->choices; i += GROUP_SIZE) {
        const long id = LOAD(IDS_TYPE, 1, a->ids, i);
        if (id < 0 || id >= a->experts) REPORT_FAULT(id);
    }
    share->first_choice = choices_before(a, share->matrix);
    const int count = choices_before(a, share->matrix + 1) - share->first_choice;
    if (BY_EXPERT) share->rows = count;
    if (INTO_EXPERTS) share->terms = count;
}
#else
#define find_choices(a, group, share)
#endif

#if BY_EXPERT
#define Y_ROW(share, row) CHOICE(share, row)
#else
#define Y_ROW(share, row) ((share)->matrix * a->rows + (row))
#endif

// g[row, term] is at G_ROW + G_TERM.
#if INTO_EXPERTS
#define G_ROW(share, row) (long)(row)
#define G_TERM(share, term) (CHOICE(share, term) * a->rows)
#define W_ROW(share, term) (CHOICE(share, term) / a->row_choices)
#else
#define G_ROW(share, row) (Y_ROW(share, row) * a->terms)
#define G_TERM(share, term) (term)
#define W_ROW(share, term) (W_MATRIX((share)->matrix) * a->terms + (term))
#endif

#define FOR_EACH_TILE(share, first) \
    for (int first = (share)->first_row; first < (share)->rows; first += a->row_tiles * TILE_HEIGHT)

INLINE Share share_of(const Args* a, int group) {
    const int column_tiles = CEIL_DIV(a->columns, TILE_WIDTH), tile = group / column_tiles;
    Share share = {tile / a->row_tiles, group % column_tiles * (long)TILE_WIDTH, tile % a->row_tiles * TILE_HEIGHT,
                   a->rows, a->terms};
    find_choices(a, group, &share);
    return share;
}

// 32 columns of one term. Those past the last column, and terms past the last, are zeros.
INLINE void decode_term(const Args* a, const Share* share, int term, long column, local float4* to) {
    if (term < share->terms && column < a->columns) {
        Group values = load_group(a->w, W_ROW(share, term), column / 32, a->columns);
        USE_CODEBOOK(values, a->w - CODEBOOK_BYTES);
        UNROLL for (int i = 0; i < 8; ++i) to[i] = decode4(&values, i);
    } else {
        UNROLL for (int i = 0; i < 8; ++i) to[i] = 0;
    }
}

INLINE void store_four(const Args* a, const Share* share, int row, long column, float4 values) {
    if (row >= share->rows || column >= a->columns) return;
    global float* to = (global float*)a->y + Y_ROW(share, row) * a->columns + column;
    if (a->columns % 4 == 0) {
        *(global float4*)to = values;
        return;
    }
    const float each[4] = {values.x, values.y, values.z, values.w};
    UNROLL for (int i = 0; i < 4; ++i)
        if (column + i < a->columns) to[i] = each[i];
}
