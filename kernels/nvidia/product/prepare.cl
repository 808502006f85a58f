// Norms one token's x in each TEAM of items, and rounds it to 16 bits for a GEMM, with a power-of-two scale that keeps
// its range.
//
// `packed` is [step of 64 columns][token][128 bytes], just as a buffer of the product wants it in local memory. The
// eight 16-byte pieces of a token are swizzled by its number. The columns of each tile are reordered, so that a lane's
// 32 weights are the ones that the tensor cores take from that lane.
#pragma own prepare
#include "nvidia/ptx.cl"
#include "nvidia/product/order.cl"
#include "lib/product/activations.cl"

// An item takes the same four columns of each group of a tile.
#define SLICES (8 * CEIL_DIV(COLUMNS, 128))
#define STEPS CEIL_DIV(SLICES, TEAM)
#define FOR_EACH_SLICE UNROLL for (int step = 0, slice = ITEM % TEAM; step < STEPS; ++step, slice += TEAM)
#define FOR_EACH_VECTOR                                                                       \
    FOR_EACH_SLICE                                                                            \
        UNROLL for (int g = 0, column = slice / 8 * 128 + COLUMN_OF_RUN(0, slice % 8); g < 4; \
                    ++g, column += COLUMN_OF_RUN(1, 0))
#define PACK JOIN(pack_, HALF_TYPE)
// A product that gathers its tokens wants each in one row instead.
#ifdef IN_ROWS
#define PIECE_AT(token, step, piece) ((global uint4*)a->packed + (token) * 2L * SLICES + 8 * (step) + (piece))
#else
#define PIECE_AT(token, step, piece) \
    ((global uint4*)a->packed + ((step) * (long)a->capacity + (token)) * 8 + ((piece) ^ (token) % 8))
#endif

INLINE void prepare(const Args* a, int group, int groups, local uchar* scratch) {
    // Spare teams repeat the last token.
    const int token = TEAM == GROUP_SIZE ? group : min(group * (GROUP_SIZE / TEAM) + ITEM / TEAM, (int)a->x_rows - 1);
    if (ROUTED && CHOICE_AT(token) < 0) return;
    local float* slots = (local float*)scratch;
    AWAIT_INPUTS();
    float4 x[STEPS][4];

    FOR_EACH_VECTOR x[step][g] = load_x(a, X_AT(token), column);
#if NORMED
    float mean = 0, squares = 0;
    if (CENTERED) {
        FOR_EACH_VECTOR mean += sum4(x[step][g]);
        mean = sum_over_team(mean, slots + WARPS, TEAM) / COLUMNS;
    }
    FOR_EACH_VECTOR x[step][g] = centered(a, x[step][g], column, mean), squares += sum4(x[step][g] * x[step][g]);
    const float factor = rsqrt(sum_over_team(squares, slots + 2 * WARPS, TEAM) / COLUMNS + a->eps);
    FOR_EACH_VECTOR x[step][g] = normalized(a, x[step][g], column, factor);
#endif
    float peak = 0;
    FOR_EACH_VECTOR peak = fmax(peak, greatest4(fabs(x[step][g])));
    const float scale = f16_scale_for(max_over_team(peak, slots, TEAM));
    if (ITEM % TEAM == 0) STORE(f32, 1, a->scales, token, inverse_of_power(scale));
    FOR_EACH_VECTOR x[step][g] *= scale;

    FOR_EACH_SLICE {
        if (slice >= SLICES) break;
        const float4* v = x[step];
        const int piece = slice % 4 * 2;
        *PIECE_AT(token, slice / 4, piece) =
            (uint4)(PACK(v[0].x, v[0].y), PACK(v[1].x, v[1].y), PACK(v[2].x, v[2].y), PACK(v[3].x, v[3].y));
        *PIECE_AT(token, slice / 4, piece + 1) =
            (uint4)(PACK(v[0].z, v[0].w), PACK(v[1].z, v[1].w), PACK(v[2].z, v[2].w), PACK(v[3].z, v[3].w));
    }
}
