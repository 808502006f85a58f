// Kernels that do nothing but read, copy or multiply, by which a device's limits are measured.
// x is f32[groups, STEPS, GROUP_SIZE * LANES], and an item takes one vector at each step.
#include "lib/common.cl"

typedef JOIN(float, LANES) Vector;
#define PLACE(step) ((((long)group * STEPS + (step)) * GROUP_SIZE + ITEM) * LANES)

// y[groups, GROUP_SIZE * LANES] is the sum over the steps.
INLINE void read_probe(const Args* a, int group, int groups, local uchar* scratch) {
    Vector sum = 0;
    UNROLL for (int step = 0; step < STEPS; ++step) sum += LOAD(f32, LANES, a->x, PLACE(step));
    STORE(f32, LANES, a->y, ((long)group * GROUP_SIZE + ITEM) * LANES, sum);
}

INLINE void copy_probe(const Args* a, int group, int groups, local uchar* scratch) {
    UNROLL for (int step = 0; step < STEPS; ++step)
        STORE(f32, LANES, a->y, PLACE(step), LOAD(f32, LANES, a->x, PLACE(step)));
}

// Each step is a chain of its own, so that no multiply-add waits for the one before it.
INLINE void fma_probe(const Args* a, int group, int groups, local uchar* scratch) {
    Vector chains[STEPS];
    UNROLL for (int step = 0; step < STEPS; ++step) chains[step] = LOAD(f32, LANES, a->x, PLACE(step));
    const Vector factor = a->factor;
    _Pragma("unroll 16") for (int round = 0; round < ROUNDS; ++round) {
        UNROLL for (int step = 0; step < STEPS; ++step) chains[step] = chains[step] * factor + factor;
    }
    UNROLL for (int step = 0; step < STEPS; ++step) STORE(f32, LANES, a->y, PLACE(step), chains[step]);
}
