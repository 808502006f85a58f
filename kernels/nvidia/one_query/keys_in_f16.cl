// The loop of attend.cl on tensor cores, for an f16 cache and up to eight heads. A warp takes KEYS_AT_ONCE tiles of
// eight keys at a time, straight from memory into the registers in which the tensor cores want them. That shuffles the
// columns, which is harmless so long as q and the sums are shuffled alike.
//
// Lane 4g + t has every fourth piece of key g and of head g's q, and gets that head's scores for keys 2t and 2t + 1.
// It has every eighth piece of those two keys' values, and gets the sums of those pieces for heads 2t and 2t + 1.
#pragma own Rows load_keys load_values load_rows dots_with sum_over_slices add_piece attend_to
#define FIRST_PIECE (WARP % SLICES * SLICE_PIECES)
#define FOR_EACH_TILE UNROLL for (int i = 0, tile = first + 8 * TEAM; i < KEYS_AT_ONCE; ++i, tile += 8 * TEAMS)
#define FOR_EACH_KEY_PIECE UNROLL for (int j = 0, piece = FIRST_PIECE + LANE % 4; j < SLICE_PIECES / 4; ++j, piece += 4)
#define FOR_EACH_VALUE_PIECE \
    UNROLL for (int j = 0, piece = FIRST_PIECE + LANE / 4; j < SLICE_PIECES / 8; ++j, piece += 8)
#define FOR_BOTH_KEYS UNROLL for (int k = 0, key = tile + LANE % 4 * 2; k < 2; ++k, ++key)

typedef struct {
    Piece key[KEYS_AT_ONCE][SLICE_PIECES / 4], value[KEYS_AT_ONCE][2][SLICE_PIECES / 8];
    Places places;
    int value_rows[KEYS_AT_ONCE][2];
} Rows;

INLINE void load_keys(Rows* rows, const Args* a, const Share* share) {
    UNROLL for (int i = 0; i < KEYS_AT_ONCE; ++i)
        FOR_EACH_KEY_PIECE rows->key[i][j] = load_piece(a, share, false, rows->places.rows[i], piece);
}

INLINE void load_values(Rows* rows, const Args* a, const Share* share) {
    UNROLL for (int i = 0; i < KEYS_AT_ONCE; ++i)
        UNROLL for (int k = 0; k < 2; ++k) {
            const int row = rows->value_rows[i][k] = integer_from_lane(rows->places.rows[i], LANE % 4 * 8 + 4 * k);
            FOR_EACH_VALUE_PIECE rows->value[i][k][j] = load_piece(a, share, true, row, piece);
        }
}

INLINE void load_rows(Rows* rows, const Args* a, const Share* share) {
    load_keys(rows, a, share);
    load_values(rows, a, share);
}

// The upper eight rows of q's matrix have the front of each piece, and the lower eight the back. Half of each product
// is not needed.
INLINE float2 dots_with(const uint4* q, const Piece* key) {
    float front[4] = {0, 0, 0, 0}, back[4] = {0, 0, 0, 0};
    FOR_EACH_KEY_PIECE {
        const uint4 k = key[j].vectors[0];
        MMA("f16", front, q[j], k.x, k.y);
        MMA("f16", back, q[j], k.z, k.w);
    }
    return (float2)(front[0] + back[2], front[1] + back[3]);
}

// All warps of a team get the same bits. Each team has a barrier of its own.
INLINE float2 sum_over_slices(float2 dots, local Shared* shared, int parity) {
#if SLICES > 1
    const int lane = min(LANE, 4 * GROUP_HEADS - 1);
    if (lane == LANE) shared->dots[parity][WARP][lane] = dots;
    asm volatile("bar.sync %0, %1;" ::"r"(1 + TEAM), "n"(32 * SLICES) : "memory");
    dots = 0;
    UNROLL for (int slice = 0; slice < SLICES; ++slice) dots += shared->dots[parity][TEAM * SLICES + slice][lane];
#endif
    return dots;
}

// sums[c][h] is for column c of the piece, and head 2t + h.
INLINE void add_piece(float (*sums)[2], uint4 first_key, uint4 second_key, uint weights) {
    const uint4 even = (first_key & 0xffffu) | second_key << 16, odd = first_key >> 16 | (second_key & 0xffff0000u);
    MMA_OF_8(sums[0], sums[1], even.x, odd.x, weights);
    MMA_OF_8(sums[2], sums[3], even.y, odd.y, weights);
    MMA_OF_8(sums[4], sums[5], even.z, odd.z, weights);
    MMA_OF_8(sums[6], sums[7], even.w, odd.w, weights);
}

INLINE void attend_to(Rows* rows, const Args* a, const Share* share, local Shared* shared) {
    const int head = min(LANE / 4, GROUP_HEADS - 1);
    const float2 start = softmax_start(a, share->first_head + head, share->split == 0 && TEAM == 0, M_LOG2E_F);
    uint4 q[SLICE_PIECES / 4];
    FOR_EACH_KEY_PIECE q[j] = shared->q[head][piece].xzyw;
    const float factor = shared->q_factors[head], slope = SLOPE_OF(share->first_head + head) * M_LOG2E_F;
    float peak = start.x, total = start.y / 4, sums[SLICE_PIECES / 8][8][2] = {0};

    Rounds rounds = ROUNDS_AFTER_FIRST;
#pragma unroll 1
    for (int first = share->begin, next, parity = 0; first + 8 * TEAM < share->end; first = next, parity ^= 1) {
        float masks[KEYS_AT_ONCE][2], scores[KEYS_AT_ONCE][2], raised = peak;
        FOR_EACH_TILE FOR_BOTH_KEYS masks[i][k] = mask_in_base_2(a, share, key);
        next = next_round(a, share, &rounds, first);
        const bool goes_on = next + 8 * TEAM < share->end;
        const Places next_places = find_places(a, share, next);
        float2 dots[KEYS_AT_ONCE];
        FOR_EACH_TILE {
            if (IS_FRESH(rows->places.rows[i], share->fresh.x))
                FOR_EACH_KEY_PIECE rows->key[i][j] = shared->fresh[0][piece];
            dots[i] = dots_with(q, rows->key[i]);
        }
        rows->places = next_places;
        if (goes_on) load_keys(rows, a, share);

        FOR_EACH_TILE {
            const float2 both = sum_over_slices(dots[i], shared, parity) * factor;
            FOR_BOTH_KEYS {
                const float score = SLOPED(CAPPED(k ? both.y : both.x, M_LOG2E_F), slope, DISTANCE_OF(key));
                raised = fmax(raised, scores[i][k] = key < share->end ? with_mask(score, masks[i][k]) : -INFINITY);
            }
        }
        raised = max_over_lanes(raised, 1, 4);
        const float shrink = power_of_two(peak - raised);
        peak = raised, total *= shrink;
        if (first != share->begin && is_true_in_any_lane(shrink != 1))
            UNROLL for (int h = 0; h < 2; ++h) {
                const float head_shrink = from_lane(shrink, 4 * (LANE % 4 * 2 + h));
                FOR_EACH_VALUE_PIECE UNROLL for (int c = 0; c < 8; ++c) sums[j][c][h] *= head_shrink;
            }
        FOR_EACH_TILE {
            FOR_BOTH_KEYS {
                if (IS_FRESH(rows->value_rows[i][k], share->fresh.y))
                    FOR_EACH_VALUE_PIECE rows->value[i][k][j] = shared->fresh[1][piece];
                if (IS_MASKED && masks[i][k] == -INFINITY) FOR_EACH_VALUE_PIECE rows->value[i][k][j] = (Piece){0};
            }
            FOR_BOTH_KEYS total += scores[i][k] = power_of_two(scores[i][k] - peak);
            const uint weights = pack_f16(scores[i][0], scores[i][1]);
            FOR_EACH_VALUE_PIECE
                add_piece(sums[j], rows->value[i][0][j].vectors[0], rows->value[i][1][j].vectors[0], weights);
        }
        if (goes_on) load_values(rows, a, share);
    }

    if (!HAS_RESULT(TEAM)) return;
    total = sum_over_lanes(total, 1, 4);
    if (LANE / 4 < GROUP_HEADS && FIRST_PIECE == 0) shared->peak_and_total[head][TEAM] = (float2)(peak, total);
    UNROLL for (int h = 0; h < 2; ++h) {
        if (LANE % 4 * 2 + h >= GROUP_HEADS) continue;
        local float4* to = shared->sums[TEAM][LANE % 4 * 2 + h];
        FOR_EACH_VALUE_PIECE UNROLL for (int c = 0; c < 8; c += 4)
            to[c / 4 * PADDED_PIECES + piece] =
                (float4)(sums[j][c][h], sums[j][c + 1][h], sums[j][c + 2][h], sums[j][c + 3][h]);
    }
}
