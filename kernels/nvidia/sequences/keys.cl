// A warp's running softmax over its keys of a stint, on tensor cores. Keys and values go straight from memory into the
// registers in which those want them, in tiles of eight keys. That shuffles the columns, which is harmless so long as q
// and the sums are shuffled alike.
//
// Lane 4g + t has every fourth piece of key g and of head g's q, and gets that head's scores for keys 2t and 2t + 1. It
// has every eighth piece of those two keys' values, and gets the sums of those pieces for heads 2t and 2t + 1. A piece
// is eight columns.
#pragma own Rows Tiles rows_from load_piece load_keys load_values fetch_ahead dots_with add_piece attend_to

#define KEY_LOADS (PADDED_WIDTH / 32)
#define VALUE_LOADS (SLICE_WIDTH / 64)
#define OWN_HEAD min(LANE / 4, BUNDLE_HEADS - 1)
#define FOR_EACH_TILE UNROLL for (int i = 0; i < TILES_AT_ONCE; ++i)
#define FOR_EACH_KEY_PIECE UNROLL for (int j = 0, piece = LANE % 4; j < KEY_LOADS; ++j, piece += 4)
#define FOR_EACH_VALUE_PIECE UNROLL for (int j = 0, piece = LANE / 4; j < VALUE_LOADS; ++j, piece += 8)
#define FOR_BOTH_KEYS UNROLL for (int k = 0; k < 2; ++k)

// Of the lane's key in each tile of a round.
typedef struct {
    int of_tile[TILES_AT_ONCE];
} Rows;

typedef struct {
    uint4 keys[TILES_AT_ONCE][KEY_LOADS], values[TILES_AT_ONCE][2][VALUE_LOADS];
} Tiles;

INLINE Rows rows_from(const Args* a, const Stint* stint, int first) {
    Rows rows;
    FOR_EACH_TILE rows.of_tile[i] = row_at(a, stint, first + 8 * i + LANE / 4);
    return rows;
}

// Zeros, if it is not wanted. The cache is read once, but the same kernel may have written it.
INLINE uint4 load_piece(global const uchar* head, int piece, bool is_wanted) {
    uint4 v = 0;
    asm volatile("{ .reg .pred p; setp.ne.u32 p, %5, 0;"
                 "@p ld.global.L1::no_allocate.L2::128B.v4.u32 {%0, %1, %2, %3}, [%4]; }"
                 : "+r"(v.x), "+r"(v.y), "+r"(v.z), "+r"(v.w)
                 : "l"(head + 16 * piece), "r"((uint)is_wanted));
    return v;
}

INLINE void load_keys(Tiles* tiles, const Args* a, const Stint* stint, Rows rows) {
    FOR_EACH_TILE FOR_EACH_KEY_PIECE {
        const bool is_wanted = rows.of_tile[i] >= 0 && (KEY_WIDTH == PADDED_WIDTH || 8 * piece < KEY_WIDTH);
        tiles->keys[i][j] = load_piece(KEY_IN(stint, rows.of_tile[i]), piece, is_wanted);
    }
}

INLINE void load_values(Tiles* tiles, const Args* a, const Stint* stint, Rows rows) {
    FOR_EACH_TILE FOR_BOTH_KEYS {
        const int row = integer_from_lane(rows.of_tile[i], LANE % 4 * 8 + 4 * k);
        global const uchar* slice = VALUE_IN(stint, row) + V_BYTES(stint->first_column);
        FOR_EACH_VALUE_PIECE
            tiles->values[i][k][j] = load_piece(slice, piece, row >= 0 && IS_VALUE_COLUMN(stint, 8 * piece));
    }
}

// Starts a round on its way to the second-level cache. Once the loop runs, that would only slow it.
INLINE void fetch_ahead(const Args* a, const Stint* stint, Rows rows) {
    FOR_EACH_TILE if (rows.of_tile[i] >= 0) {
        UNROLL for (int j = 0, column = LANE % 4 * 32; j < CEIL_DIV(KEY_WIDTH, 128); ++j, column += 128)
            if (column < KEY_WIDTH) prefetch_to_l2(KEY_IN(stint, rows.of_tile[i]) + K_BYTES(column));
        if (LANE % 4 * 32 < SLICE_WIDTH && IS_VALUE_COLUMN(stint, LANE % 4 * 32))
            prefetch_to_l2(VALUE_IN(stint, rows.of_tile[i]) + V_BYTES(stint->first_column + LANE % 4 * 32));
    }
}

// The upper eight rows of q's matrix have the front of each piece, and the lower eight the back.
INLINE float2 dots_with(local const TeamMemory* memory, const uint4* key) {
    float front[4] = {0, 0, 0, 0}, back[4] = {0, 0, 0, 0};
    FOR_EACH_KEY_PIECE {
        const uint4 q = memory->q[OWN_HEAD][piece].xzyw;
        MMA(HALF_NAME, front, q, key[j].x, key[j].y);
        MMA(HALF_NAME, back, q, key[j].z, key[j].w);
    }
    return (float2)(front[0] + back[2], front[1] + back[3]);
}

// sums[c][h] is for column c of the piece, and head 2t + h.
INLINE void add_piece(float (*sums)[2], uint4 first_key, uint4 second_key, uint weights) {
#define ADD_WORD(column, word)                                                                               \
    asm("mma.sync.aligned.m16n8k8.row.col.f32." HALF_NAME "." HALF_NAME                                      \
        ".f32 {%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};"                                           \
        : "+f"(sums[column][0]), "+f"(sums[column][1]), "+f"(sums[column + 1][0]), "+f"(sums[column + 1][1]) \
        : "r"(pick_bytes(first_key.word, second_key.word, 0x5410)),                                          \
          "r"(pick_bytes(first_key.word, second_key.word, 0x7632)), "r"(weights))
    ADD_WORD(0, x);
    ADD_WORD(2, y);
    ADD_WORD(4, z);
    ADD_WORD(6, w);
}

// `tiles` has the first round, and `next` the rows of the second. It leaves the warp's sums in local memory.
INLINE void attend_to(const Args* a, const Stint* stint, Tiles* tiles, Rows next, local TeamMemory* memory) {
    const int head = stint->first_head + OWN_HEAD;
    const float factor = memory->q_factors[OWN_HEAD], slope = SLOPE_OF(head) * M_LOG2E_F;
    const float2 start = softmax_start(a, head, stint->is_first && OWN_WARP == 0, M_LOG2E_F);
    float peak = start.x, total = start.y / 4, sums[VALUE_LOADS][8][2] = {0};

#pragma unroll 1
    for (int first = FIRST_OF_WARP(stint); first < stint->end; first += ROUND_KEYS) {
        const Rows after_next = rows_from(a, stint, first + 2 * ROUND_KEYS);
        float2 dots[TILES_AT_ONCE];
        FOR_EACH_TILE dots[i] = dots_with(memory, tiles->keys[i]);
        load_keys(tiles, a, stint, next);

        float scores[TILES_AT_ONCE][2], raised = peak;
        FOR_EACH_TILE FOR_BOTH_KEYS {
            const int key = first + 8 * i + LANE % 4 * 2 + k;
            const float capped = CAPPED((k ? dots[i].y : dots[i].x) * factor, M_LOG2E_F);
            scores[i][k] = key < stint->end ? SLOPED(capped, slope, (float)(stint->length - 1 - key)) : -INFINITY;
            raised = fmax(raised, scores[i][k]);
        }
        if (is_true_in_any_lane(raised > peak)) {
            raised = max_over_lanes(raised, 1, 4);
            const float shrink = power_of_two(peak - raised);
            peak = raised, total *= shrink;
            UNROLL for (int h = 0; h < 2; ++h) {
                const float head_shrink = from_lane(shrink, 4 * (LANE % 4 * 2 + h));
                FOR_EACH_VALUE_PIECE UNROLL for (int c = 0; c < 8; ++c) sums[j][c][h] *= head_shrink;
            }
        }
        FOR_EACH_TILE {
            FOR_BOTH_KEYS total += scores[i][k] = power_of_two(scores[i][k] - peak);
            const uint weights = PACK(scores[i][0], scores[i][1]);
            FOR_EACH_VALUE_PIECE add_piece(sums[j], tiles->values[i][0][j], tiles->values[i][1][j], weights);
        }
        load_values(tiles, a, stint, next);
        next = after_next;
    }

    local Sums* own = memory->of_warp + OWN_WARP;
    own->peak_and_total[LANE / 4] = (float2)(peak, sum_over_lanes(total, 1, 4));
    UNROLL for (int h = 0; h < 2; ++h) {
        if (LANE % 4 * 2 + h >= BUNDLE_HEADS) continue;
        local float4* to = own->sums + (LANE % 4 * 2 + h) * QUADS;
        FOR_EACH_VALUE_PIECE UNROLL for (int c = 0; c < 8; c += 4)
            to[2 * piece + c / 4] = (float4)(sums[j][c][h], sums[j][c + 1][h], sums[j][c + 2][h], sums[j][c + 3][h]);
    }
}
