// What mix.cl and scan.cl know of a chunk of 16 tokens of the gated delta rule. See generic/recurrent/delta.cl.
#include "nvidia/tf32.cl"
#include "generic/recurrent/delta.cl"

#define CHUNK 16

// All that a chunk does apart from the state. With r(t) = v(t) - reach[t].x k(t)ᵀ S, and sums over s:
//
//     y(t) = reach[t].y q(t)ᵀ S + the sum of shares[t][s].y r(s)
//     S becomes decay.x S, plus for each t, k(t) times the sum of shares[t][s].x r(s)
//
// k and q are as they are stored, since these numbers include their norms and the scale. Shares are zero for s > t, and
// for absent tokens.
typedef struct {
    float2 shares[CHUNK][CHUNK], reach[CHUNK];
    float4 decay;
} Mixture;

// Absent tokens repeat the last one.
INLINE int token_at(const Args* a, int chunk, int t) { return min(chunk * CHUNK + t, (int)a->tokens - 1); }
