// Decides, in one group, what a batch does to the parameters. See `Admission` in
// ops/src/defs/training/optimizer_ops.hpp.
#include "lib/rows/reduce.cl"

// The record's second word makes the fault a NumericError. The three checks have consecutive codes.
INLINE void refuse(const Args* a, int checks_after, long batch) {
    report_fault(a->fault, a->fault_code - checks_after, batch);
    ((global int*)a->fault)[1] = 1;
}

INLINE void admit_batch(const Args* a, int group, int groups, local uchar* scratch) {
    float squares = 0;
    for (int i = ITEM; i < a->pieces; i += GROUP_SIZE) squares += LOAD(f32, 1, a->sums, i);
    GROUP_REDUCE(squares, ADD, (local float*)scratch)
    if (ITEM != 0 || HAS_FAULT()) return;

    const long batch = LOAD(i64, 1, a->batches, 0) + 1;
    const float rate = LOAD(f32, 1, a->rate, 0);
    const float share = 1.0f / ((batch - 1) % a->batches_per_step + 1), norm = sqrt(squares) * share;
    if (!isfinite(LOAD(f32, 1, a->loss, 0))) {
        refuse(a, 2, batch);
    } else if (!isfinite(norm)) {
        refuse(a, 1, batch);
    } else if (!isfinite(rate)) {
        refuse(a, 0, batch);
    } else {
        const float step = batch % a->batches_per_step == 0 ? batch / a->batches_per_step : 0;
        AT(long, 1, a->batches, 0) = batch;
        STORE(f32, 4, a->factors, 0, (float4)(share * fmin(1.0f, a->max_norm / (norm + 1e-6f)), rate, step, 0));
        STORE(f32, 1, a->norm, 0, norm);
    }
}
