// gemm.cl's engine from Ampere on. All items fill the ring with background copies, two steps ahead, and each warp
// loads a buffer into registers for mma.sync.
#pragma own fill_buffer start_engine multiply_step stop_engine

INLINE void fill_buffer(const Ring* ring, uint step) {
    for (uint at = 16 * ITEM; at < BUFFER_BYTES && step < ring->steps; at += 16 * GROUP_SIZE)
        copy_async(ring->start + step % BUFFERS * BUFFER_BYTES + at, ring->source + step * ring->step_bytes + at, true);
    commit_copies();
}

INLINE void start_engine(const Ring* ring, float* sums) {
    fill_buffer(ring, 0);
    fill_buffer(ring, 1);
}

INLINE void multiply_step(const Ring* ring, uint step, const uint4* fragments, float* sums) {
    AWAIT_COPIES(1);
    barrier(CLK_LOCAL_MEM_FENCE);
    fill_buffer(ring, step + 2);
    const uint row = ring->start + step % BUFFERS * BUFFER_BYTES + LANE % 8 * 128;
    UNROLL for (int k = 0; k < 4; k += 2)
        UNROLL for (int eight = 0; eight < TOKENS / 8; ++eight) {
            uint4 x;
            LOAD_MATRICES("", x, row + eight * 1024 + ((2 * k + LANE / 8) ^ LANE % 8) * 16);
            MMA(HALF_NAME, sums + 4 * eight, fragments[k], x.x, x.y);
            MMA(HALF_NAME, sums + 4 * eight, fragments[k + 1], x.z, x.w);
        }
}

INLINE void stop_engine(const Ring* ring, float* sums) {}
