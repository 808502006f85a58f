// The second launch of the gated delta rule for many tokens. The columns of a state never meet, so a group takes a
// strip of 16 of one head's. Each warp keeps 32 rows of it in its registers, transposed, while it goes through the
// chunks. The warps meet once in each, to add up what the keys and queries recall. All else comes straight from memory
// as the tensor cores want it, and is asked for a chunk ahead.
#include "nvidia/delta/chunk.cl"
#include "lib/long_loop.cl"

// Rows LINE and LINE + 8 of a product are a lane's `column` of the state and the next. Column n of state[j] is row
// 4n + j of the warp's, so that the keys for all four come in one load.
#define ROW_OF(n, j) (32 * WARP + 4 * (n) + (j))

// Where a lane's values of the first token lie.
typedef struct {
    global const uchar *keys, *queries, *added_keys, *values;
    global const Mixture* mixtures;
    global uchar* y;
} Strip;

// What a lane needs of a chunk.
typedef struct {
    // The keys, and then the queries, of tokens LINE and LINE + 8.
    float4 cues[4][2];
    // The rest is of tokens 8h + 2 SLOT and the next. `shares` are from those to token LINE, and to token LINE + 8.
    float4 keys[2][2], values[2], reach[2], shares[3];
    float decay;
} Chunk;

typedef float4 Recalled[WARPS][4][32];

INLINE Chunk load_chunk(const Args* a, const Strip* strip, int number) {
#define OF_TOKEN(name, type, width, base, t, first) \
    LOAD(type, width, strip->base, (long)token_at(a, number, t) * a->name##_token + (first))
    global const Mixture* mixture = strip->mixtures + number;
    Chunk chunk;
    UNROLL for (int h = 0; h < 2; ++h) {
        const int t = 8 * h + 2 * SLOT;
        UNROLL for (int i = 0; i < 2; ++i) {
            chunk.cues[h][i] = OF_TOKEN(k, K_TYPE, 4, keys, 8 * h + LINE, 4 * i);
            chunk.cues[2 + h][i] = OF_TOKEN(q, Q_TYPE, 4, queries, 8 * h + LINE, 4 * i);
            chunk.keys[h][i] = OF_TOKEN(k, K_TYPE, 4, added_keys, t + i, 0);
        }
        chunk.values[h] = (float4)(OF_TOKEN(v, V_TYPE, 2, values, t, 0), OF_TOKEN(v, V_TYPE, 2, values, t + 1, 0)).xzyw;
        chunk.reach[h] = *(global const float4*)&mixture->reach[t];
        UNROLL for (int to = h; to < 2; ++to)
            chunk.shares[to + h] = *(global const float4*)&mixture->shares[8 * to + LINE][t];
    }
    chunk.decay = mixture->decay.x;
    return chunk;
}

INLINE float2 both_at(const float4* two, int j) {
    return j == 0 ? (float2)(two[0].x, two[1].x) : j == 1 ? (float2)(two[0].y, two[1].y)
         : j == 2 ? (float2)(two[0].z, two[1].z) : (float2)(two[0].w, two[1].w);
}

INLINE void recall(const float4* state, const Chunk* chunk, local Recalled* recalled) {
    float4 sums[4] = {0};
    UNROLL for (int j = 0; j < 4; ++j)
        UNROLL for (int i = 0; i < 4; ++i) sums[i] = multiply_add(sums[i], state[j], both_at(chunk->cues[i], j));
    UNROLL for (int i = 0; i < 4; ++i) (*recalled)[WARP][i][LANE] = sums[i];
}

INLINE float4 whole(local const Recalled* recalled, int i) {
    float4 sum = (*recalled)[0][i][LANE];
    UNROLL for (int warp = 1; warp < WARPS; ++warp) sum += (*recalled)[warp][i][LANE];
    return sum;
}

// A share of zero would not keep a token that is not finite from those before it. This takes such values out of eight
// tokens' `rests`, and returns NaN for the results that they reach.
INLINE float4 take_out_non_finite(float4* rests) {
    const int4 is_bad = !isfinite(*rests);
    *rests = select(*rests, 0.0f, is_bad);
    const uint firsts[2] = {lanes_where(is_bad.x), lanes_where(is_bad.z)};
    const uint seconds[2] = {lanes_where(is_bad.y), lanes_where(is_bad.w)};
    const uint own = 1u << LANE, earlier = own - (1u << 4 * LINE);
    float spoilt[4];
    UNROLL for (int i = 0; i < 4; ++i)
        spoilt[i] = (firsts[i / 2] & (earlier | own)) | (seconds[i / 2] & (i % 2 ? earlier | own : earlier)) ? NAN : 0;
    return vload4(0, spoilt);
}

// For tokens 8h to 8h + 7.
INLINE void answer(const Args* a, const Strip* strip, int number, int h, const Chunk* chunk, const float4* rests,
                   local const Recalled* recalled) {
    float4 own = rests[h], y = chunk->reach[h].ywyw * whole(recalled, 2 + h);
    if (is_true_in_any_lane(!isfinite(sum4(own)))) y += take_out_non_finite(&own);
    y += multiply_add(0, own, chunk->shares[2 * h].yw);
    if (h > 0) y += multiply_add(0, rests[0], chunk->shares[1].yw);
    const int token = number * CHUNK + 8 * h + 2 * SLOT, stride = a->heads * VALUE_WIDTH;
    if (token < a->tokens) STORE(Y_TYPE, 2, strip->y, (long)token * stride, y.even);
    if (token + 1 < a->tokens) STORE(Y_TYPE, 2, strip->y, (long)(token + 1) * stride, y.odd);
}

INLINE void update(float4* state, const Chunk* chunk, const float4* rests) {
    const float4 early = multiply_add(0, rests[0], chunk->shares[0].xz);
    const float4 late = multiply_add(0, rests[0], chunk->shares[1].xz) + multiply_add(0, rests[1], chunk->shares[2].xz);
    UNROLL for (int j = 0; j < 4; ++j) {
        const float4 of_early = multiply_add(0, early, both_at(chunk->keys[0], j));
        state[j] = chunk->decay * state[j] + multiply_add(of_early, late, both_at(chunk->keys[1], j));
    }
}

INLINE void take_chunk(const Args* a, const Strip* strip, int number, const Chunk* chunk, Chunk* next, float4* state,
                       local Recalled* recalled) {
    *next = load_chunk(a, strip, min(number + 1, ((int)a->tokens - 1) / CHUNK));
    recall(state, chunk, recalled);
    barrier(CLK_LOCAL_MEM_FENCE);
    float4 rests[2];
    UNROLL for (int h = 0; h < 2; ++h) rests[h] = chunk->values[h] - chunk->reach[h].xzxz * whole(recalled, h);
    update(state, chunk, rests);
    join_warp();
    UNROLL for (int h = 0; h < 2; ++h)
        if (WARP == h % WARPS) answer(a, strip, number, h, chunk, rests, recalled);
}

INLINE void scan_chunks(const Args* a, const Strip* strip, int first, int end, float4* state,
                        local Recalled* recalled) {
    Chunk even = load_chunk(a, strip, first), odd;
#pragma unroll 1
    for (int number = first; number < end; number += 2) {
        take_chunk(a, strip, number, &even, &odd, state, recalled);
        if (number + 1 == end) break;
        take_chunk(a, strip, number + 1, &odd, &even, state, recalled + 1);
    }
}

INLINE void delta_scan(const Args* a, int group, int groups, local uchar* scratch) {
    const int strips = VALUE_WIDTH / 16, matrix = group / strips, column = 16 * (group % strips) + 2 * LINE;
    const int chunks = CEIL_DIV((int)a->tokens, CHUNK);
    const Head head = head_of(a, matrix);
    const Strip strip = {a->k + (KEY_START(head, 0) + ROW_OF(2 * SLOT, 0)) * BYTES_OF(K_TYPE),
                         a->q + (QUERY_START(head, 0) + ROW_OF(2 * SLOT, 0)) * BYTES_OF(Q_TYPE),
                         a->k + (KEY_START(head, 0) + ROW_OF(LINE, 0)) * BYTES_OF(K_TYPE),
                         a->v + (START(v, head, own, 0) + column) * BYTES_OF(V_TYPE),
                         (global const Mixture*)a->mixtures + (long)matrix * chunks,
                         a->y + (Y_AT(head, 0, 0) + column) * BYTES_OF(Y_TYPE)};
#define PLACE(i, j) (STATE_AT(matrix, ROW_OF(2 * SLOT + (i), j), 0) + column)
    float4 state[4];
#define OLD_STATE(i, j) LOAD(STATE_TYPE, 2, a->state, PLACE(i, j))
    UNROLL for (int j = 0; j < 4; ++j) state[j] = (float4)(OLD_STATE(0, j), OLD_STATE(1, j)).xzyw;
#ifdef LOOP_IS_CUT
    // Between two passes the state keeps all its digits, whatever its type.
#define CARRIED(j) ((global float4*)a->carried)[(4L * group + (j)) * GROUP_SIZE + ITEM]
    if (!IS_FIRST_PASS) UNROLL for (int j = 0; j < 4; ++j) state[j] = CARRIED(j);
#endif
    if (chunks > 0) scan_chunks(a, &strip, PASS_BEGIN, PASS_END(chunks), state, (local Recalled*)scratch);
#ifdef LOOP_IS_CUT
    if (!IS_LAST_PASS(chunks)) {
        UNROLL for (int j = 0; j < 4; ++j) CARRIED(j) = state[j];
        return;
    }
#endif
    UNROLL for (int j = 0; j < 4; ++j) {
        STORE(STATE_TYPE, 2, a->new_state, PLACE(0, j), state[j].even);
        STORE(STATE_TYPE, 2, a->new_state, PLACE(1, j), state[j].odd);
    }
}
