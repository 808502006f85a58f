// gemm.cl's engine on Hopper. Item 0 fills the ring with bulk copies, and each four warps multiply a stage with
// wgmma, which reads it straight from local memory. A pair of barriers guards each stage, so warps may drift apart.
// Lines marked as for sm_90a are comments until runtime/src/device/program_cache.cpp has changed the target.
// The host defines SUM_OPERANDS and WGMMA_TEXT, which list all the accumulators.

#define FULL(stage) (ring->start + STAGES * STAGE_BYTES + 8 * (stage))
#define EMPTY(stage) FULL(STAGES + (stage))
// Keeps the compiler from moving the sums while the tensor cores own them.
#define PIN_SUMS() asm volatile("" : SUM_OPERANDS::"memory")

INLINE void await_phase(uint barrier_at, uint parity) {
    asm volatile(
        "{ .reg .pred done; again: mbarrier.try_wait.parity.shared::cta.b64 done, [%0], %1; @!done bra again; }" ::"r"(
            barrier_at),
        "r"(parity)
        : "memory");
}

INLINE void fill_stage(const Ring* ring, uint step) {
    const uint stage = step % STAGES;
    asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(FULL(stage)), "r"(STAGE_BYTES)
                 : "memory");
    asm volatile("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];" ::"r"(
                     ring->start + stage * STAGE_BYTES),
                 "l"(ring->source + step * ring->step_bytes), "r"(STAGE_BYTES), "r"(FULL(stage))
                 : "memory");
}

INLINE void start_engine(const Ring* ring, float* sums) {
    if (ITEM == 0) {
        for (int stage = 0; stage < STAGES; ++stage) {
            asm volatile("mbarrier.init.shared::cta.b64 [%0], 1;" ::"r"(FULL(stage)) : "memory");
            asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(EMPTY(stage)), "r"(WARPS) : "memory");
        }
        // A stage's x was written by this same kernel.
        if (IS_STAGE)
            asm volatile("fence.proxy.async;" ::: "memory");
        else
            asm volatile("fence.proxy.async.shared::cta;" ::: "memory");

        for (uint step = 0; step < min((uint)STAGES, ring->steps); ++step) fill_stage(ring, step);
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    PIN_SUMS();
}

// On return the step before this one has ended, so its fragments may be overwritten.
INLINE void multiply_step(const Ring* ring, uint step, const uint4* fragments, float* sums) {
    await_phase(FULL(step % STAGES), step / STAGES % 2);
    // 1,024 bytes from one eight tokens to the next, and a 128-byte swizzle.
    const ulong descriptor =
        ((ring->start + step % STAGES * STAGE_BYTES) & 0x3ffff) >> 4 | 1ul << 16 | 64ul << 32 | 1ul << 62;
    asm volatile("//90a wgmma.fence.sync.aligned;" ::: "memory");
    UNROLL for (int k = 0; k < 4; ++k) {
        const uint4 w = fragments[k];
        asm volatile("//90a " WGMMA_TEXT
                     : SUM_OPERANDS
                     : "r"(w.x), "r"(w.y), "r"(w.z), "r"(w.w), "l"(descriptor + 2 * k));
    }
    asm volatile("//90a wgmma.commit_group.sync.aligned;" ::: "memory");
    // Refilling the stage of two steps ago seldom has to wait for another warp.
    if (ITEM == 0 && step >= 2 && step - 2 + STAGES < ring->steps) {
        await_phase(EMPTY((step - 2) % STAGES), (step - 2) / STAGES % 2);
        fill_stage(ring, step - 2 + STAGES);
    }
    asm volatile("bar.warp.sync 0xffffffff;");
    // A stage has no registers for fragments in flight, and enough warps to do without.
    if (IS_STAGE)
        asm volatile("//90a wgmma.wait_group.sync.aligned 0;" ::: "memory");
    else
        asm volatile("//90a wgmma.wait_group.sync.aligned 1;" ::: "memory");

    if (LANE == 0 && step > 0)
        asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(EMPTY((step - 1) % STAGES)) : "memory");
}

INLINE void stop_engine(const Ring* ring, float* sums) {
    asm volatile("//90a wgmma.wait_group.sync.aligned 0;" ::: "memory");
    PIN_SUMS();
#if IS_STAGE
    // The next stage of a persistent kernel uses the barriers' memory.
    barrier(CLK_LOCAL_MEM_FENCE);
    if (ITEM < 2 * STAGES) asm volatile("mbarrier.inval.shared::cta.b64 [%0];" ::"r"(FULL(ITEM)) : "memory");
#endif

}
