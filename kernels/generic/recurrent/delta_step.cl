// The gated delta rule for one token. A group takes a head. SLOTS neighbouring items take the vectors of a row of its
// state, and SHARING such teams take its rows in turns. With HOLDS, the state waits in registers for its update.
// Otherwise it is read again, from the cache.
#pragma own Scratch recall find_changes finish delta_step
#include "generic/recurrent/delta.cl"
#include "lib/elementwise/functions.cl"
#ifdef FROM_TYPE
#include "generic/recurrent/table.cl"
#endif

#define SHARING (GROUP_SIZE / SLOTS)
#define ITEM_ROWS CEIL_DIV(KEY_WIDTH, SHARING)
#define ITEM_VECTORS CEIL_DIV(VECTORS, SLOTS)
#if HOLDS
#define HELD_ROWS ITEM_ROWS
#define ROW_LOOP UNROLL
#else
#define HELD_ROWS 1
#define ROW_LOOP
#endif
#define FOR_EACH_ROW(r, row) \
    ROW_LOOP for (int r = 0, row = ITEM / SLOTS; r < ITEM_ROWS; ++r, row += SHARING) \
        if (KEY_WIDTH % SHARING == 0 || row < KEY_WIDTH)
#define FOR_EACH_VECTOR(v, vector) \
    for (int v = 0, vector = ITEM % SLOTS; v < ITEM_VECTORS; ++v, vector += SLOTS) \
        if (VECTORS % SLOTS == 0 || vector < VECTORS)

typedef struct {
    // Each team's part of kᵀ S and of qᵀ S.
    Real recalled[SHARING][VECTORS], answered[SHARING][VECTORS];
    Real changes[VECTORS], y[VECTORS];
    // Each team's part of k·k, q·q and q·k; and the squares of each vector of y.
    float dots[3][SHARING], squares[VECTORS];
} Scratch;

INLINE void recall(const Args* a, local Scratch* s, Head head, global const uchar* states, long matrix,
                   Real held[HELD_ROWS][ITEM_VECTORS], float keys[HELD_ROWS]) {
    Real recalled[ITEM_VECTORS], answered[ITEM_VECTORS];
    float kk = 0, qq = 0, qk = 0;
    for (int v = 0; v < ITEM_VECTORS; ++v) recalled[v] = answered[v] = 0;
    FOR_EACH_ROW(r, row) {
        const float k = LOAD(K_TYPE, 1, a->k, KEY_START(head, 0) + row);
        const float q = LOAD(Q_TYPE, 1, a->q, QUERY_START(head, 0) + row);
        kk += k * k, qq += q * q, qk += q * k;
        keys[r % HELD_ROWS] = k;
        FOR_EACH_VECTOR(v, vector) {
            const Real old = held[r % HELD_ROWS][v] = VECTOR(STATE_TYPE, states, STATE_AT(matrix, row, vector));
            recalled[v] += k * old, answered[v] += q * old;
        }
    }
    const int team = ITEM / SLOTS;
    FOR_EACH_VECTOR(v, vector) s->recalled[team][vector] = recalled[v], s->answered[team][vector] = answered[v];
    if (ITEM % SLOTS == 0) s->dots[0][team] = kk, s->dots[1][team] = qq, s->dots[2][team] = qk;
}

// y needs no second look at the state: its change is k times a row, so qᵀ times that is q·k times the row.
INLINE void find_changes(const Args* a, local Scratch* s, Head head, float decay, float beta) {
    FOR_EACH_SPOT(vector, VECTORS) {
        const Real values = VALUES_OF(head, 0, vector);
        Real recalled = 0, answered = 0;
        float kk = 0, qq = 0, qk = 0;
        for (int team = 0; team < SHARING; ++team) {
            recalled += s->recalled[team][vector], answered += s->answered[team][vector];
            kk += s->dots[0][team], qq += s->dots[1][team], qk += s->dots[2][team];
        }
        const float of_key = key_factor(a, kk);
        const Real change = of_key * beta * (values - decay * of_key * recalled);
        const Real y = a->scale * key_factor(a, qq) * (decay * answered + qk * change);
        s->changes[vector] = change, s->y[vector] = y, s->squares[vector] = SUM_OF_LANES(y * y);
    }
}

INLINE void finish(const Args* a, local const Scratch* s, Head head) {
    FOR_EACH_SPOT(vector, VECTORS) {
        Real y = s->y[vector];
#ifdef Z_TYPE
        const Real gain = VECTOR(GAIN_TYPE, a->gain, vector * LANES), z = VECTOR(Z_TYPE, a->z, Y_AT(head, 0, vector));
        float squares = 0;
        for (int other = 0; other < VECTORS; ++other) squares += s->squares[other];
        y = silu(z) * (y * rsqrt(squares / VALUE_WIDTH + a->output_eps) * gain);
#endif
        STORE(Y_TYPE, LANES, a->y, Y_AT(head, 0, vector), y);
    }
}

INLINE void delta_step(const Args* a, int group, int groups, local uchar* scratch) {
    AWAIT_INPUTS();
    local Scratch* s = (local Scratch*)scratch;
    const Head head = head_of(a, group);
#ifdef FROM_TYPE
    const TableRows rows = rows_for_step(a, head.sequence);
    global const uchar* states = OLD_STATES(rows);
    const long from = rows.from * a->heads + head.own, to = rows.to * a->heads + head.own;
    const bool writes = rows.writes;
#else
    global const uchar* states = a->state;
    const long from = group, to = group;
    const bool writes = true;
#endif
    const float decay = exp(GATE_OF(head, 0)), beta = BETA_OF(head, 0);
    Real held[HELD_ROWS][ITEM_VECTORS];
    float keys[HELD_ROWS];
    recall(a, s, head, states, from, held, keys);
    barrier(CLK_LOCAL_MEM_FENCE);
    find_changes(a, s, head, decay, beta);
    barrier(CLK_LOCAL_MEM_FENCE);
    finish(a, s, head);
    if (writes) {
        Real changes[ITEM_VECTORS];
        FOR_EACH_VECTOR(v, vector) changes[v] = s->changes[vector];
        FOR_EACH_ROW(r, row) {
            const float k = HOLDS ? keys[r % HELD_ROWS] : LOAD(K_TYPE, 1, a->k, KEY_START(head, 0) + row);
            FOR_EACH_VECTOR(v, vector) {
                const Real old =
                    HOLDS ? held[r % HELD_ROWS][v] : VECTOR(STATE_TYPE, states, STATE_AT(from, row, vector));
                STORE(STATE_TYPE, LANES, a->new_state, STATE_AT(to, row, vector), decay * old + k * changes[v]);
            }
        }
    }
}
