// gemm.cl's engine on Hopper. Item 0 fills the ring with bulk copies, and each four warps multiply a buffer with
// wgmma, which reads it straight from local memory. A pair of barriers guards each buffer, so warps may drift apart.
// Lines marked as for sm_90a are comments until runtime/src/device/program_cache.cpp has changed the target.
// The host defines SUM_OPERANDS and WGMMA_TEXT, which list all the accumulators.
#pragma own await_phase fill_buffer start_engine multiply_step stop_engine

#define FULL(buffer) (ring->start + BUFFERS * BUFFER_BYTES + 8 * (buffer))
#define EMPTY(buffer) FULL(BUFFERS + (buffer))
// Keeps the compiler from moving the sums while the tensor cores own them.
#define PIN_SUMS() asm volatile("" : SUM_OPERANDS::"memory")

INLINE void await_phase(uint barrier_at, uint parity) {
    asm volatile(
        "{ .reg .pred done; again: mbarrier.try_wait.parity.shared::cta.b64 done, [%0], %1; @!done bra again; }" ::"r"(
            barrier_at),
        "r"(parity)
        : "memory");
}

INLINE void fill_buffer(const Ring* ring, uint step) {
    const uint buffer = step % BUFFERS;
    asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(FULL(buffer)), "r"(BUFFER_BYTES)
                 : "memory");
    asm volatile("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];" ::"r"(
                     ring->start + buffer * BUFFER_BYTES),
                 "l"(ring->source + step * ring->step_bytes), "r"(BUFFER_BYTES), "r"(FULL(buffer))
                 : "memory");
}

INLINE void start_engine(const Ring* ring, float* sums) {
    if (ITEM == 0) {
        for (int buffer = 0; buffer < BUFFERS; ++buffer) {
            asm volatile("mbarrier.init.shared::cta.b64 [%0], 1;" ::"r"(FULL(buffer)) : "memory");
            asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(EMPTY(buffer)), "r"(WARPS) : "memory");
        }
        // A link's x was written by this same kernel.
        if (IS_LINK)
            asm volatile("fence.proxy.async;" ::: "memory");
        else
            asm volatile("fence.proxy.async.shared::cta;" ::: "memory");

        for (uint step = 0; step < min((uint)BUFFERS, ring->steps); ++step) fill_buffer(ring, step);
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    PIN_SUMS();
}

// On return the step before this one has ended, so its fragments may be overwritten.
INLINE void multiply_step(const Ring* ring, uint step, const uint4* fragments, float* sums) {
    await_phase(FULL(step % BUFFERS), step / BUFFERS % 2);
    // 1,024 bytes from one eight tokens to the next, and a 128-byte swizzle.
    const ulong descriptor =
        ((ring->start + step % BUFFERS * BUFFER_BYTES) & 0x3ffff) >> 4 | 1ul << 16 | 64ul << 32 | 1ul << 62;
    asm volatile("//90a wgmma.fence.sync.aligned;" ::: "memory");
    UNROLL for (int k = 0; k < 4; ++k) {
        const uint4 w = fragments[k];
        asm volatile("//90a " WGMMA_TEXT
                     : SUM_OPERANDS
                     : "r"(w.x), "r"(w.y), "r"(w.z), "r"(w.w), "l"(descriptor + 2 * k));
    }
    asm volatile("//90a wgmma.commit_group.sync.aligned;" ::: "memory");
    // Refilling the buffer of two steps ago seldom has to wait for another warp.
    if (ITEM == 0 && step >= 2 && step - 2 + BUFFERS < ring->steps) {
        await_phase(EMPTY((step - 2) % BUFFERS), (step - 2) / BUFFERS % 2);
        fill_buffer(ring, step - 2 + BUFFERS);
    }
    asm volatile("bar.warp.sync 0xffffffff;");
    // A link has no registers for fragments in flight, and enough warps to do without.
    if (IS_LINK)
        asm volatile("//90a wgmma.wait_group.sync.aligned 0;" ::: "memory");
    else
        asm volatile("//90a wgmma.wait_group.sync.aligned 1;" ::: "memory");

    if (LANE == 0 && step > 0)
        asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(EMPTY((step - 1) % BUFFERS)) : "memory");
}

INLINE void stop_engine(const Ring* ring, float* sums) {
    asm volatile("//90a wgmma.wait_group.sync.aligned 0;" ::: "memory");
    PIN_SUMS();
#if IS_LINK
    // The next link of a persistent kernel uses the barriers' memory.
    barrier(CLK_LOCAL_MEM_FENCE);
    if (ITEM < 2 * BUFFERS) asm volatile("mbarrier.inval.shared::cta.b64 [%0];" ::"r"(FULL(ITEM)) : "memory");
#endif

}
