// Stores attention.cl's results: as they are if Y_PLAIN, and in 16 bits for a product if Y_ROUNDED or Y_WOVEN. With
// SPLIT they are parts, whose sums are not yet divided by their total.
#pragma own store_plain transpose_quad store_rounded store_woven store_results
#include "nvidia/woven.cl"

#define PAIR_OF(piece) ((float2)(softmax->sums[4 * (piece) + 2 * r], softmax->sums[4 * (piece) + 2 * r + 1]) * inverse)
#define TOKEN_OF(row) (job->batch * a->queries + QUERY_OF(row))

INLINE void store_plain(const Args* a, const Job* job, const Softmax* softmax, int r, float inverse) {
    const long result = TOKEN_OF(ROW(r)) * HEADS + HEAD_OF(ROW(r));
    const long start = SPLIT ? (result * a->splits + job->split) * (VALUE_WIDTH + 2) : result * VALUE_WIDTH;
    UNROLL for (int piece = 0; piece < WARP_PIECES; ++piece) {
        const int column = LANE_COLUMN + 8 * piece;
        if (VALUE_WIDTH % SLICE_WIDTH == 0 || column >= job->slice * SLICE_WIDTH)
            STORE(f32, 2, a->y, start + column, PAIR_OF(piece));
    }
    if (SPLIT && LANE_COLUMN == 0)
        STORE(f32, 2, a->y, start + VALUE_WIDTH, (float2)(softmax->level[r], softmax->total[r]));
}

#if Y_ROUNDED
// Four lanes that each have one word of four pieces get one whole piece each.
INLINE uint4 transpose_quad(uint4 words) {
    UNROLL for (int bit = 1; bit < 4; bit *= 2) {
        const bool is_upper = LANE & bit;
        const int2 given = as_int2(is_upper ? words.even : words.odd);
        const uint2 taken = (uint2)(integer_xor(given.x, bit), integer_xor(given.y, bit));
        words = is_upper ? (uint4)(taken, words.odd) : (uint4)(words.even, taken);
    }
    return words;
}

INLINE void store_rounded(const Args* a, const Job* job, const Softmax* softmax, int r, float inverse) {
    const bool is_row = ROW(r) < job->rows;
    UNROLL for (int first = 0; first < WARP_PIECES; first += 8) {
        const uint token = TOKEN_OF(ROW(r));
        const uint column = HEAD_OF(ROW(r)) * VALUE_WIDTH + first_column_of(job->slice) + 8 * first;
        float2 pairs[8];
        UNROLL for (int i = 0; i < 8; ++i) pairs[i] = PAIR_OF(first + i);
#if Y_BANDS
        float peak = 0;
        UNROLL for (int i = 0; i < 8; ++i) peak = fmax(peak, greatest2(fabs(pairs[i])));
        const int band = band_of(max_over_lanes(peak, 1, 4));
        if (is_row && LANE % 4 == 0) ((global int*)a->y_bands)[block_number(token, column, a->y_rows)] = band;
        UNROLL for (int i = 0; i < 8; ++i) pairs[i] *= units_in_one(band);
#endif
#define WORD(i) JOIN(pack_, Y_HALF)(pairs[i].x, pairs[i].y)
        UNROLL for (int i = 0; i < 8; i += 4) {
            const uint4 piece = transpose_quad((uint4)(WORD(i), WORD(i + 1), WORD(i + 2), WORD(i + 3)));
            const long at = rounded_at(token, column + 8 * (i + LANE % 4), a->y_rows);
            if (is_row) *(global uint4*)(a->y_halves + at) = piece;
        }
    }
}
#endif

#if Y_WOVEN
INLINE void store_woven(const Args* a, const Job* job, const Softmax* softmax, int r, float inverse) {
    const bool is_row = ROW(r) < job->rows;
    const uint token = TOKEN_OF(ROW(r));
    UNROLL for (int first = 0; first < WARP_PIECES; first += 4) {
        const uint column = HEAD_OF(ROW(r)) * VALUE_WIDTH + LANE_COLUMN + 8 * first;
        float8 values = (float8)(PAIR_OF(first), PAIR_OF(first + 1), PAIR_OF(first + 2), PAIR_OF(first + 3));
#if Y_PEAKS
        values *= keep_peak(PEAK_AT(token, column), greatest8(fabs(values)), 4, is_row);
#endif
        const uint4 pairs = (uint4)(JOIN(pack_four_, Y_HALF)(values.lo), JOIN(pack_four_, Y_HALF)(values.hi));
        const uint words[4] = {pairs.x, pairs.y, pairs.z, pairs.w};
        UNROLL for (int i = 0; i < 4; ++i)
            if (is_row) *(global uint*)(a->y_halves + woven_at(token, column + 8 * i, a->y_rows)) = words[i];
    }
}
#endif

INLINE void store_results(const Args* a, const Job* job, const Softmax* softmax) {
    FOR_EACH_ROW {
        const float inverse = SPLIT ? 1 : softmax->total[r] == 0 ? 0 : 1 / softmax->total[r];
        if (Y_PLAIN && ROW(r) < job->rows) store_plain(a, job, softmax, r, inverse);
#if Y_ROUNDED
        store_rounded(a, job, softmax, r, inverse);
#elif Y_WOVEN
        store_woven(a, job, softmax, r, inverse);
#endif
    }
}
