// Norms x if NORMED, and stores it woven for multiply.cl. It is for an x whose own step could not.
#pragma own weave
#include "nvidia/dozens/store_woven.cl"
#include "lib/product/activations.cl"
#include "nvidia/dozens/row.cl"

INLINE void weave(const Args* a, int group, int groups, local uchar* scratch) {
#if NORMED
    prefetch_affine(a);
#endif
    AWAIT_INPUTS();
    float4 x[STEPS];
    FOR_EACH_STEP x[step] = load_x(a, X_AT(TOKEN), column);
#if NORMED
    Affine affine;
    load_affine(a, group, &affine);
    norm_row(a, group, &affine, x, (local float*)scratch);
#endif
    FOR_EACH_STEP store_woven(a, TOKEN, column, x[step], column < CEIL_DIV(COLUMNS, 128) * 128);
}
