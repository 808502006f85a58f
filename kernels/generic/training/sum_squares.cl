// Partial sums of the squares of several f32 tensors. They are cut into pieces, which are numbered through all the
// tensors, and a group takes one piece.
#include "lib/lanes.cl"
#include "lib/rows/reduce.cl"

#define FIND_PIECE(k)               \
    if (group >= a->first_piece##k) \
        x = (global const float*)a->x##k, count = a->count##k, piece = group - a->first_piece##k;

INLINE void sum_squares(const Args* a, int group, int groups, local uchar* scratch) {
    global const float* x = 0;
    long count = 0, piece = 0;
    FOR_EACH_TENSOR(FIND_PIECE)
    x += piece * a->piece_length;
    count = min(count - piece * a->piece_length, (long)a->piece_length);

    Real squares = 0;
#pragma unroll 4
    for (long i = ITEM; i < count / LANES; i += GROUP_SIZE) {
        const Real values = JOIN(vload, LANES)(i, x);
        squares += values * values;
    }
    float sum = SUM_OF_LANES(squares);
    for (long i = count / LANES * LANES + ITEM; i < count; i += GROUP_SIZE) sum += x[i] * x[i];
    GROUP_REDUCE(sum, ADD, (local float*)scratch)
    if (ITEM == 0) STORE(f32, 1, a->sums, group, sum);
}
