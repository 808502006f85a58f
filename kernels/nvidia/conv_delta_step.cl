// One token's convolution and gated delta rule. A group takes a head, and has its whole state in registers, where a
// link asks for it before it waits. An item first convolves one channel of the head's q, k or v. Then a warp takes a
// strip of 32 columns in one block of the state's rows, and a lane four of those columns in ITEM_ROWS rows.
//
// Heads that share their keys all convolve those, and may update the table in place. So the last to have read a warp's
// channels writes them.
#pragma own Scratch Recalled channel_of recall recalled_by_all finish conv_delta_step
#include "nvidia/ptx.cl"
#include "lib/lanes.cl"
#include "lib/rows/activation.cl"
#include "generic/recurrent/table.cl"

#define VECTORS (VALUE_WIDTH / 4)
#define STRIPS (VALUE_WIDTH / 32)
#define BLOCKS (WARPS / STRIPS)
#define ITEM_ROWS (KEY_WIDTH / (4 * BLOCKS))
#define OWN_VECTOR (WARP % STRIPS * 8 + LANE % 8)
#define FIRST_ROW ((WARP / STRIPS * 4 + LANE / 8) * ITEM_ROWS)
#define STATE_AT(row, r) ((((row) * HEADS + head) * KEY_WIDTH + FIRST_ROW + (r)) * VALUE_WIDTH + 4 * OWN_VECTOR)
#define HEAD_CHANNELS (2 * KEY_WIDTH + VALUE_WIDTH)
#define ALL_CHANNELS (2 * KEY_HEADS * KEY_WIDTH + HEADS * VALUE_WIDTH)
#define PAST_AT(row, tap) (((row) * ALL_CHANNELS + channel) * (TAPS - 1) + (tap))
#define SHARING (HEADS / KEY_HEADS)
#define KEY_HEAD (IN_TURNS ? head % KEY_HEADS : head / SHARING)

// Over some rows, for four columns: kᵀ S and qᵀ S; and k·k, q·q and q·k.
typedef struct {
    float4 by_key, by_query, dots;
} Recalled;

typedef struct {
    // q, then k, then v.
    float4 mixed[HEAD_CHANNELS / 4];
    float4 by_key[BLOCKS][VECTORS], by_query[BLOCKS][VECTORS], dots[BLOCKS];
} Scratch;
#define QUERY(row) ((local const float*)s->mixed)[row]
#define KEY(row) ((local const float*)s->mixed)[KEY_WIDTH + (row)]

INLINE int channel_of(int head) {
    const int own = min(ITEM, HEAD_CHANNELS - 1);
    if (own >= 2 * KEY_WIDTH) return V_FIRST + head * VALUE_WIDTH + own - 2 * KEY_WIDTH;
    return (own < KEY_WIDTH ? Q_FIRST : K_FIRST - KEY_WIDTH) + KEY_HEAD * KEY_WIDTH + own;
}

INLINE void recall(local Scratch* s, const float4 state[ITEM_ROWS]) {
    Recalled own = {0, 0, 0};
    UNROLL for (int r = 0; r < ITEM_ROWS; ++r) {
        const float q = QUERY(FIRST_ROW + r), k = KEY(FIRST_ROW + r);
        own.by_key += k * state[r], own.by_query += q * state[r], own.dots.xyz += (float3)(k * k, q * q, q * k);
    }
#define OVER_ROWS(x) sum_over_lanes(x, 8, 32)
#define FOUR_OVER_ROWS(four) (float4)(OVER_ROWS(four.x), OVER_ROWS(four.y), OVER_ROWS(four.z), OVER_ROWS(four.w))
    const Recalled block = {FOUR_OVER_ROWS(own.by_key), FOUR_OVER_ROWS(own.by_query),
                            (float4)(OVER_ROWS(own.dots.x), OVER_ROWS(own.dots.y), OVER_ROWS(own.dots.z), 0)};
    if (LANE >= 8) return;
    s->by_key[WARP / STRIPS][OWN_VECTOR] = block.by_key, s->by_query[WARP / STRIPS][OWN_VECTOR] = block.by_query;
    if (OWN_VECTOR == 0) s->dots[WARP / STRIPS] = block.dots;
}

INLINE Recalled recalled_by_all(local const Scratch* s, int vector) {
    Recalled all = {0, 0, 0};
    UNROLL for (int block = 0; block < BLOCKS; ++block)
        all.by_key += s->by_key[block][vector], all.by_query += s->by_query[block][vector], all.dots += s->dots[block];
    return all;
}

#define UNIT_FACTOR(squares) (NORMED ? rsqrt((squares) + a->eps) : 1.0f)
// The state gains k times this row.
#define CHANGE(all, vector)                       \
    (UNIT_FACTOR(all.dots.x) * beta *             \
     (s->mixed[KEY_WIDTH / 2 + (vector)] - decay * UNIT_FACTOR(all.dots.x) * all.by_key))

// For one warp. qᵀ times the state's change is q·k times a row, so y needs no second look at the state.
INLINE void finish(const Args* a, local const Scratch* s, int head, float decay, float beta, float4 gates) {
    const int vector = LANE % VECTORS;
    const Recalled all = recalled_by_all(s, vector);
    float4 y = a->scale * UNIT_FACTOR(all.dots.y) * (decay * all.by_query + all.dots.z * CHANGE(all, vector));
#ifdef Z_TYPE
    y *= rsqrt(sum_over_lanes(sum4(y * y), 1, VECTORS) / VALUE_WIDTH + a->output_eps) * gates;
#endif
    if (LANE < VECTORS) STORE(f32, 4, a->y, head * VALUE_WIDTH + 4 * vector, y);
}

INLINE void conv_delta_step(const Args* a, int head, int heads, local uchar* scratch) {
    local Scratch* s = (local Scratch*)scratch;
    if (NEEDS_INPUTS_FIRST) AWAIT_INPUTS();
    const long from = row_to_read(a);
    const int channel = channel_of(head);
    float window[TAPS], filter[TAPS];
    UNROLL for (int tap = 0; tap < TAPS - 1; ++tap) window[tap] = LOAD(PAST_TYPE, 1, a->past, PAST_AT(from, tap));
    UNROLL for (int tap = 0; tap < TAPS; ++tap) filter[tap] = LOAD(W_TYPE, 1, a->w, channel * TAPS + tap);
    float4 state[ITEM_ROWS], gates = 1;
    UNROLL for (int r = 0; r < ITEM_ROWS; ++r) state[r] = LOAD(STATE_TYPE, 4, a->state, STATE_AT(from, r));
#ifdef Z_TYPE
    gates = LOAD(GAIN_TYPE, 4, a->gain, LANE % VECTORS * 4);
#endif
    if (!NEEDS_INPUTS_FIRST) AWAIT_INPUTS();

    window[TAPS - 1] = LOAD(f32, 1, a->x, channel);
    const float gate = LOAD(GATE_TYPE, 1, a->gate, head), beta = LOAD(BETA_TYPE, 1, a->beta, head);
#ifdef Z_TYPE
    const float4 z = LOAD(Z_TYPE, 4, a->z, head * VALUE_WIDTH + LANE % VECTORS * 4);
#endif
    const TableRows rows = table_rows(a);
    float sum = 0;
    UNROLL for (int tap = 0; tap < TAPS; ++tap) sum += window[tap] * filter[tap];
    if (ITEM < HEAD_CHANNELS) ((local float*)s->mixed)[ITEM] = activated(sum);
    barrier(CLK_GLOBAL_MEM_FENCE | CLK_LOCAL_MEM_FENCE);

    // The old channels have been used, so this needs no fence, and its answer can take its time.
    int earlier_readers = SHARING - 1;
    if (SHARING > 1 && ITEM < 2 * KEY_WIDTH && LANE == 0)
        earlier_readers = count_unordered((global int*)a->readers + KEY_HEAD * WARPS + WARP, SHARING);
    recall(s, state);
    const float decay = exp(gate);
    barrier(CLK_LOCAL_MEM_FENCE);

    if (WARP == WARPS - 1) {
#ifdef Z_TYPE
        gates *= (float4)(silu(z.x), silu(z.y), silu(z.z), silu(z.w));
#endif
        finish(a, s, head, decay, beta, gates);
    }
    const Recalled all = recalled_by_all(s, OWN_VECTOR);
    const float4 change = CHANGE(all, OWN_VECTOR);
    if (rows.writes)
        UNROLL for (int r = 0; r < ITEM_ROWS; ++r)
            STORE(STATE_TYPE, 4, a->state, STATE_AT(rows.to, r), decay * state[r] + KEY(FIRST_ROW + r) * change);
    if (integer_from_lane(earlier_readers, 0) == SHARING - 1 && rows.writes && ITEM < HEAD_CHANNELS)
        UNROLL for (int tap = 1; tap < TAPS; ++tap)
            STORE(PAST_TYPE, 1, a->past, PAST_AT(rows.to, tap - 1), window[tap]);
}
