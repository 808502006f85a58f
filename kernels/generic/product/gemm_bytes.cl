// The arithmetic of gemm.cl in integer dots. An item keeps its rows' bytes in registers for all its tokens.
#include "generic/product/byte_dots.cl"

// The factors are the scale of each part, and then the offsets.
#define ROW_PIECES 2
#define ROW_FACTORS (SCALE_PARTS * (1 + HAS_OFFSET))
#include "generic/product/gemm_blocks.cl"

INLINE void publish_row(const Group* w, int row, local Shared* shared) {
    const uint4 pieces[2] = {piece_of(w, 0, QUANT_ZERO), piece_of(w, 1, QUANT_ZERO)};
    float factors[ROW_FACTORS];
    UNROLL for (int i = 0; i < ROW_FACTORS; ++i)
        factors[i] = i < SCALE_PARTS ? scale(w, i) : offset(w, i - SCALE_PARTS);
    keep_row(row, pieces, factors, shared);
}

typedef struct {
    uint4 bytes[ITEM_SUMS][2];
    Sums factors[ROW_FACTORS];
} Rows;

// With the two pieces of a block's steps, or of its rests.
INLINE Sums scaled_dots(const Rows* rows, local const uint4* pieces) {
    const uint4 first = pieces[0], second = pieces[1];
    float dots[2][ITEM_SUMS];
    UNROLL for (int i = 0; i < ITEM_SUMS; ++i) {
        const int2 parts = dots_of(rows->bytes[i], first, second);
        dots[0][i] = parts.x, dots[1][i] = parts.y;
    }
    const Sums total = JOIN(vload, ITEM_SUMS)(0, dots[0]) * rows->factors[0];
    return SCALE_PARTS == 1 ? total : JOIN(vload, ITEM_SUMS)(0, dots[1]) * rows->factors[SCALE_PARTS - 1] + total;
}

INLINE void multiply(Sums* sums, local const Shared* shared) {
    Rows rows;
    UNROLL for (int i = 0; i < 2 * ITEM_SUMS; ++i)
        rows.bytes[i / 2][i % 2] = shared->weights[i / 2][i % 2][ITEM_ACROSS];
    UNROLL for (int i = 0; i < ROW_FACTORS; ++i) rows.factors[i] = shared->factors[i][ITEM_ACROSS];
    local const Block* x = ITEM_BLOCKS(shared);

    // The rests are apart, so that no branch keeps a token's loads behind the products of the one before. If they came
    // last, compilers would put off the scaling until after them, and run out of registers.
    // Their marks are read as bytes, or else each token's unit would hold a register from here on.
    uint marks = 0;
    UNROLL for (int token = 0; token < ITEM_TOKENS; ++token)
        marks = marks >> 1 | (uint)*(local const uchar*)&x[token].unit << 31;
    if (marks != 0)
        UNROLL for (int token = 0; token < ITEM_TOKENS; ++token)
            if (marks & 1u << (32 - ITEM_TOKENS + token))
                sums[token] += scaled_dots(&rows, x[token].pieces + 2) * (x[token].unit * (1.0f / 256));

    UNROLL for (int token = 0; token < ITEM_TOKENS; ++token) {
        Sums total = scaled_dots(&rows, x[token].pieces);
        UNROLL for (int i = SCALE_PARTS; i < ROW_FACTORS; ++i)
            total += rows.factors[i] * sum_of_part(x + token, i - SCALE_PARTS);
        sums[token] += total * x[token].unit;
    }
}
