// A product for many tokens without tensor cores, in two launches. `round_tokens` turns x into int8 blocks, as
// [tile][token], with a token in each group. In `gemm_dp4a` a warp takes one pair of bands for TOKENS tokens, and the
// warps of a group share those tokens through L1. Each lane then takes the few rests that its own blocks have.
#define TILE_SPACE global
#define EVERY_REST 0
#include "nvidia/product/weights.cl"
#include "nvidia/product/int8.cl"
#include "lib/product/activations.cl"

// The places of absent tokens stay unwritten, and their results are dropped.
INLINE global RoundedTile* rounded_at(const Args* a, int tile, int token) {
    return (global RoundedTile*)a->rounded + tile * (long)a->capacity + token;
}

INLINE void round_tokens(const Args* a, int token, int groups, local uchar* scratch) {
    if (ROUTED && CHOICE_AT(token) < 0) return;
    // A warp takes two tiles, so there is room for an even number.
    for (int column = ITEM / 4 * 32 + ITEM % 4 * 4; column < CEIL_DIV(TILES, 2) * 256; column += 8 * GROUP_SIZE)
        keep_rounded(rounded_at(a, column / 128, token),
                     (float8)(load_x(a, X_AT(token), column), load_x(a, X_AT(token), column + 16)));
}

INLINE void gemm_dp4a(const Args* a, int group, int groups, local uchar* scratch) {
    const int2 corner = first_token_and_pair(a, group, TOKENS);
    const int first_token = corner.x;
    Pair pair = locate_pair(a, corner.y + WARP);
    if (!route_pair(a, &pair, first_token)) return;
    const Slabs slabs = slabs_of(&pair);
    float sums[TOKENS][2] = {0};
    // Registers cannot be picked by a number that is only known now.
    local float2* rest_sums = (local float2*)scratch + ITEM;
    UNROLL for (int i = 0; i < TOKENS; ++i) rest_sums[i * GROUP_SIZE] = 0;
    const uint present = (1 << min((int)TOKENS_END(first_token) - first_token, TOKENS)) - 1;
    Cells ahead;
    load_cells(&ahead, &slabs, 0);
#pragma unroll 1
    for (int tile = 0; tile < TILES; ++tile) {
        const Cells cells = ahead;
        load_cells(&ahead, &slabs, min(tile + 1, TILES - 1));
        global const RoundedTile* x = rounded_at(a, tile, first_token);
        uint with_rests = 0;
        UNROLL for (int i = 0; i < TOKENS; ++i) {
            with_rests |= multiply_rounded(sums[i], &cells, x + i, true, false) << i;
            // The compiler would put off the scaling until after the rests, and take twice the registers.
            asm volatile("" : "+f"(sums[i][0]), "+f"(sums[i][1]));
        }
        with_rests &= present;
#pragma unroll 1
        while (with_rests != 0) {
            const int i = 31 - clz(with_rests);
            with_rests ^= 1 << i;
            float rest[2] = {0, 0};
            // Keeping the weights for this would cost the usual path more than loading them again costs here.
            Cells again;
            load_cells(&again, &slabs, tile);
            multiply_rounded(rest, &again, x + i, false, true);
            rest_sums[i * GROUP_SIZE] += vload2(0, rest);
        }
    }
    UNROLL for (int i = 0; i < TOKENS; ++i) {
        const float2 own = vload2(0, sums[i]) + rest_sums[i * GROUP_SIZE];
        const float first = sum_over_lanes(own.x, 1, 4), second = sum_over_lanes(own.y, 1, 4);
        if (LANE % 4 == i % 4 && first_token + i < a->tokens)
            store_pair(&pair, first_token + i, LANE / 4, first, second);
    }
}
