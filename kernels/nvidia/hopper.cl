// Hopper's own instructions. Lines marked as for sm_90a are comments until runtime/src/device/program_cache.cpp has
// changed the target.
#pragma once
#include "nvidia/ptx.cl"

// Barriers in local memory. A phase ends when `count` have arrived.
INLINE void start_barrier(uint at, uint count) {
    asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(at), "r"(count) : "memory");
}
INLINE void end_barrier(uint at) { asm volatile("mbarrier.inval.shared::cta.b64 [%0];" ::"r"(at) : "memory"); }
INLINE void arrive(uint at) { asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(at) : "memory"); }
INLINE void arrive_after_copies(uint at) {
    asm volatile("cp.async.mbarrier.arrive.noinc.shared::cta.b64 [%0];" ::"r"(at) : "memory");
}
// Arrives, and makes the phase wait for that many bytes of `copy_in_bulk` too.
INLINE void arrive_and_expect(uint at, uint bytes) {
    asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(at), "r"(bytes) : "memory");
}
INLINE void copy_in_bulk(uint to, global const uchar* from, uint bytes, uint barrier_at) {
    asm volatile("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];" ::"r"(to),
                 "l"(from), "r"(bytes), "r"(barrier_at)
                 : "memory");
}
INLINE void await_phase(uint at, uint parity) {
    asm volatile(
        "{ .reg .pred done; again: mbarrier.try_wait.parity.shared::cta.b64 done, [%0], %1; @!done bra again; }"
        ::"r"(at),
        "r"(parity)
        : "memory");
}

// True in one lane of a warp. The assembler knows that, and so starts a copy in fewer instructions.
INLINE bool is_elected(void) {
    uint elected;
    asm volatile("{ .reg .pred p; elect.sync _|p, 0xffffffff; selp.u32 %0, 1, 0, p; }" : "=r"(elected));
    return elected;
}

// The tensor cores and the copy engine reach local memory by a way of their own.
INLINE void show_writes_to_tensor_cores(void) { asm volatile("fence.proxy.async.shared::cta;" ::: "memory"); }

// How wgmma is told of rows of 128 bytes, whose pieces are swizzled by the row's number. Adding 1 moves it by 16 bytes.
INLINE ulong swizzled_rows(uint at) { return (at & 0x3ffff) >> 4 | 1ul << 16 | 64ul << 32 | 1ul << 62; }

// The same for the tiles of kernels/formats/swizzle.cl.
INLINE ulong swizzled_tiles(uint at) { return (at & 0x3ffff) >> 4 | 1ul << 16 | 64ul << 32 | 2ul << 62; }

INLINE void begin_wgmmas(void) { asm volatile("//90a wgmma.fence.sync.aligned;" ::: "memory"); }
INLINE void commit_wgmmas(void) { asm volatile("//90a wgmma.commit_group.sync.aligned;" ::: "memory"); }
#define AWAIT_WGMMAS(but) asm volatile("//90a wgmma.wait_group.sync.aligned %0;" ::"n"(but) : "memory")

// Four warps hand registers to the others of their group, or take them.
#define SHED_REGISTERS(count) asm volatile("//90a setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(count))
#define CLAIM_REGISTERS(count) asm volatile("//90a setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(count))
