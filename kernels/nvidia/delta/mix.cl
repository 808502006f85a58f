// The first launch of the gated delta rule for many tokens. A group of one warp works out the Mixture of one chunk of
// one head, which needs no state, so all chunks run side by side.
#include "nvidia/delta/chunk.cl"

typedef struct {
    // k(t)·k(s) and q(t)·k(s), and later those with their norms and D(t, s).
    float2 dots[CHUNK][CHUNK];
    // For each token: the squares of its query; what multiplies its key and its query; and its gate and beta.
    float squares[CHUNK];
    float2 factors[CHUNK], rates[CHUNK];
} Scratch;

INLINE void find_dots(const Args* a, local Scratch* s, Head head, int chunk) {
    float4 of_keys[2] = {0}, of_queries[2] = {0}, squares[2] = {0};
    UNROLL for (int first = 0; first < KEY_WIDTH; first += 16) {
        float4 k[2], q[2];
        UNROLL for (int h = 0; h < 2; ++h) {
            const int token = token_at(a, chunk, 8 * h + LINE);
            k[h] = LOAD(K_TYPE, 4, a->k, KEY_START(head, token) + first + 4 * SLOT);
            q[h] = LOAD(Q_TYPE, 4, a->q, QUERY_START(head, token) + first + 4 * SLOT);
            squares[h] += q[h] * q[h];
        }
#define TIMES_KEYS(x, h) \
    multiply_add(multiply_add(0, (float4)(x[0].lo, x[1].lo), k[h].lo), (float4)(x[0].hi, x[1].hi), k[h].hi)
        UNROLL for (int h = 0; h < 2; ++h) of_keys[h] += TIMES_KEYS(k, h), of_queries[h] += TIMES_KEYS(q, h);
    }
    UNROLL for (int h = 0; h < 2; ++h) {
        const float4 kk = of_keys[h], qk = of_queries[h];
        *(local float4*)&s->dots[LINE][8 * h + 2 * SLOT] = (float4)(kk.x, qk.x, kk.y, qk.y);
        *(local float4*)&s->dots[LINE + 8][8 * h + 2 * SLOT] = (float4)(kk.z, qk.z, kk.w, qk.w);
        s->squares[8 * h + LINE] = sum_over_lanes(sum4(squares[h]), 1, 4);
    }
}

// Gives the dots with k(source) their norms and decays. A difference of running sums would lose digits, and fail on a
// gate of -inf.
INLINE void weigh_dots(local Scratch* s, global Mixture* mixture, int source) {
    const float2 own = s->factors[source];
    float before = 0, after = 0;
    UNROLL for (int t = 0; t < CHUNK; ++t) {
        if (t <= source) before += s->rates[t].x;
        if (t > source) after += s->rates[t].x;
        const float2 weighed = s->dots[t][source] * s->factors[t] * (own.x * exp(after));
        s->dots[t][source] = t < source ? (float2)0 : weighed;
    }
    // No sum has k(t)·k(t), so its place holds the weight of k(t) u(t)ᵀ at the chunk's end.
    s->dots[source][source].x = own.x * exp(after);
    mixture->reach[source] = own * exp(before);
    if (source == CHUNK - 1) mixture->decay = exp(before);
}

// Substitutes forwards, for what r(source) adds to each later token.
INLINE void find_shares(local const Scratch* s, global Mixture* mixture, int source) {
    float shares[CHUNK];
    UNROLL for (int t = 0; t < CHUNK; ++t) {
        float2 sums = 0;
        UNROLL for (int before = 0; before < t; ++before) sums += s->dots[t][before] * shares[before];
        shares[t] = t < source ? 0.0f : s->rates[t].y * ((t == source ? 1.0f : 0.0f) - sums.x);
        const float2 own = s->dots[t][t];
        mixture->shares[t][source] = (float2)(own.x * shares[t], sums.y + own.y * shares[t]);
    }
}

INLINE void delta_mix(const Args* a, int group, int groups, local uchar* scratch) {
    local Scratch* s = (local Scratch*)scratch;
    global Mixture* mixture = (global Mixture*)a->mixtures + group;
    const int chunks = CEIL_DIV((int)a->tokens, CHUNK), chunk = group % chunks;
    const Head head = head_of(a, group / chunks);
    const int t = LANE % CHUNK, token = token_at(a, chunk, t);
    const bool exists = token == chunk * CHUNK + t;
    const float2 rates = (float2)(GATE_OF(head, token), BETA_OF(head, token));
    find_dots(a, s, head, chunk);
    join_warp();
    const float2 factors = (float2)(key_factor(a, s->dots[t][t].x), a->scale * key_factor(a, s->squares[t]));
    s->factors[t] = exists ? factors : (float2)0, s->rates[t] = exists ? rates : (float2)0;
    join_warp();
    if (LANE < CHUNK) weigh_dots(s, mixture, t);
    join_warp();
    if (LANE < CHUNK) find_shares(s, mixture, t);
}
