// The instructions that OpenCL C has no words for, as inline PTX.
#pragma once
#include "lib/common.cl"

#define LANE (ITEM % 32)
#define WARP (ITEM / 32)
#define WARPS (GROUP_SIZE / 32)

// A local pointer, as an integer, is its address in shared memory.
#define SHARED_ADDRESS(pointer) ((uint)(ulong)(pointer))

INLINE float lane_xor(float x, int mask) {
    float y;
    asm volatile("shfl.sync.bfly.b32 %0, %1, %2, 31, 0xffffffff;" : "=f"(y) : "f"(x), "r"(mask));
    return y;
}

INLINE int integer_xor(int x, int mask) { return as_int(lane_xor(as_float(x), mask)); }

INLINE float from_lane(float x, int lane) {
    float y;
    asm volatile("shfl.sync.idx.b32 %0, %1, %2, 31, 0xffffffff;" : "=f"(y) : "f"(x), "r"(lane));
    return y;
}

INLINE int integer_from_lane(int x, int lane) { return as_int(from_lane(as_float(x), lane)); }

// Over the lanes whose numbers differ only in the bits from `low` up to, but not including, `high`.
INLINE float sum_over_lanes(float x, int low, int high) {
    UNROLL for (int mask = low; mask < high; mask *= 2) x += lane_xor(x, mask);
    return x;
}
INLINE float max_over_lanes(float x, int low, int high) {
    UNROLL for (int mask = low; mask < high; mask *= 2) x = fmax(x, lane_xor(x, mask));
    return x;
}

// A bit for each lane in which the condition holds.
INLINE uint lanes_where(bool condition) {
    uint lanes;
    asm volatile("{ .reg .pred p; setp.ne.u32 p, %1, 0; vote.sync.ballot.b32 %0, p, 0xffffffff; }"
                 : "=r"(lanes)
                 : "r"((uint)condition));
    return lanes;
}
INLINE bool is_true_in_any_lane(bool condition) { return lanes_where(condition) != 0; }
INLINE int lowest_bit(uint bits) { return 31 - clz(bits & -bits); }

// Of values that are not negative. It needs compute capability 8.0.
INLINE float greatest_over_warp(float x) {
    uint bits;
    asm volatile("redux.sync.max.u32 %0, %1, 0xffffffff;" : "=r"(bits) : "r"(as_uint(x)));
    return as_float(bits);
}

// Of any values. As integers, the negative ones have the reverse order.
INLINE float highest_over_warp(float x) {
    int bits = as_int(x) ^ (as_int(x) >> 31 & INT_MAX);
    asm volatile("redux.sync.max.s32 %0, %0, 0xffffffff;" : "+r"(bits));
    return as_float(bits ^ (bits >> 31 & INT_MAX));
}

// Over a group of `warps`, a power of two. Each call needs its own `slots`, one for each warp.
INLINE float sum_over_group(float x, local float* slots, int warps) {
    x = sum_over_lanes(x, 1, 32);
    if (LANE == 0) slots[WARP] = x;
    barrier(CLK_LOCAL_MEM_FENCE);
    return sum_over_lanes(slots[LANE % warps], 1, warps);
}
INLINE float max_over_group(float x, local float* slots, int warps) {
    x = max_over_lanes(x, 1, 32);
    if (LANE == 0) slots[WARP] = x;
    barrier(CLK_LOCAL_MEM_FENCE);
    return max_over_lanes(slots[LANE % warps], 1, warps);
}

// The same over `team` neighbouring items, a power of two.
#define OVER_TEAM(name)                                                                \
    INLINE float name##_over_team(float x, local float* slots, int team) {             \
        x = name##_over_lanes(x, 1, min(team, 32));                                    \
        if (team <= 32) return x;                                                      \
        if (LANE == 0) slots[WARP] = x;                                                \
        barrier(CLK_LOCAL_MEM_FENCE);                                                  \
        return name##_over_lanes(slots[(ITEM & -team) / 32 + LANE % (team / 32)], 1, team / 32); \
    }
OVER_TEAM(sum)
OVER_TEAM(max)

// Each nibble of `picks` numbers one of the eight bytes of `low` and `high`.
INLINE uint pick_bytes(uint low, uint high, uint picks) {
    uint word;
    asm("prmt.b32 %0, %1, %2, %3;" : "=r"(word) : "r"(low), "r"(high), "r"(picks));
    return word;
}

// Four unsigned bytes times four signed ones.
INLINE int dp4a(uint a, int b, int sum) {
    asm("dp4a.u32.s32 %0, %1, %2, %0;" : "+r"(sum) : "r"(a), "r"(b));
    return sum;
}

// Two signed shorts times the low two of four unsigned bytes.
INLINE int dp2a(int shorts, uint bytes) {
    int sum;
    asm("dp2a.lo.s32.u32 %0, %1, %2, 0;" : "=r"(sum) : "r"(shorts), "r"(bytes));
    return sum;
}
INLINE int two_shorts(int low, int high) { return as_int((short2)((short)low, (short)high)); }

INLINE float power_of_two(float x) {
    asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
    return x;
}

INLINE float approximate_inverse(float x) {
    asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(x));
    return x;
}

// The power of two that brings `peak` to between 2^13 and 2^14, where f16 has room above and precision far below.
INLINE float f16_scale_for(float peak) { return as_float((267 - clamp(as_int(peak) >> 23, 20, 254)) << 23); }
INLINE float inverse_of_power(float power) { return as_float(0x7f000000 - as_int(power)); }

INLINE float f16_to_float(ushort bits) {
    float x;
    asm("cvt.f32.f16 %0, %1;" : "=f"(x) : "h"(bits));
    return x;
}
INLINE float2 unpack_f16(uint pair) { return (float2)(f16_to_float((ushort)pair), f16_to_float((ushort)(pair >> 16))); }
INLINE uint pack_f16(float low, float high) {
    uint pair;
    asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
    return pair;
}
INLINE uint4 pack_eight_f16(float4 low, float4 high) {
    return (uint4)(pack_f16(low.x, low.y), pack_f16(low.z, low.w), pack_f16(high.x, high.y), pack_f16(high.z, high.w));
}
INLINE uint pack_bf16(float low, float high) {
    uint pair;
    asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
    return pair;
}

// Loads of weights, which are read once and would only push activations out of L1. They stay where they are written,
// so that a kernel can ask for data long before it needs it.
#define STREAM_LOAD "ld.global.nc.L1::no_allocate"
INLINE uint4 stream_uint4(global const uchar* at) {
    uint4 v;
    asm volatile(STREAM_LOAD ".v4.u32 {%0, %1, %2, %3}, [%4];" : "=r"(v.x), "=r"(v.y), "=r"(v.z), "=r"(v.w) : "l"(at));
    return v;
}
INLINE uint2 stream_uint2(global const uchar* at) {
    uint2 v;
    asm volatile(STREAM_LOAD ".v2.u32 {%0, %1}, [%2];" : "=r"(v.x), "=r"(v.y) : "l"(at));
    return v;
}
INLINE uint stream_Word(global const uchar* at) {
    uint v;
    asm volatile(STREAM_LOAD ".u32 %0, [%1];" : "=r"(v) : "l"(at));
    return v;
}
INLINE ushort stream_Short(global const uchar* at) {
    ushort v;
    asm volatile(STREAM_LOAD ".u16 %0, [%1];" : "=h"(v) : "l"(at));
    return v;
}
INLINE uint stream_byte(global const uchar* at) {
    uint v;
    asm volatile(STREAM_LOAD ".u8 %0, [%1];" : "=r"(v) : "l"(at));
    return v;
}

INLINE void prefetch_to_l2(global const void* at) { asm volatile("prefetch.global.L2 [%0];" ::"l"(at)); }

// Returns how many arrived before. The last of `count` leaves the counter zero again.
INLINE int count_arrival(global int* counter, int count) {
    int before;
    asm volatile("atom.acq_rel.gpu.global.inc.u32 %0, [%1], %2;" : "=r"(before)
                 : "l"(counter), "r"(count - 1) : "memory");
    return before;
}

// The same for one that has nothing to show to the others.
INLINE void count_departure(global int* counter, int count) {
    asm volatile("red.relaxed.gpu.global.inc.u32 [%0], %1;" ::"l"(counter), "r"(count - 1) : "memory");
}

// Returns how many came before, as `count_arrival` does, but orders no other access to memory.
INLINE int count_unordered(global int* counter, int count) {
    int before;
    asm volatile("atom.relaxed.gpu.global.inc.u32 %0, [%1], %2;" : "=r"(before) : "l"(counter), "r"(count - 1));
    return before;
}

// Words that one group leaves for another that is running. A poll that is not `wanted` changes nothing.
INLINE void post_uint4(global uint4* at, uint4 v) {
    asm volatile("st.relaxed.gpu.global.v4.u32 [%0], {%1, %2, %3, %4};"
                 ::"l"(at), "r"(v.x), "r"(v.y), "r"(v.z), "r"(v.w) : "memory");
}
INLINE void post_uint2(global uint2* at, uint2 v) {
    asm volatile("st.relaxed.gpu.global.v2.u32 [%0], {%1, %2};" ::"l"(at), "r"(v.x), "r"(v.y) : "memory");
}
INLINE void poll_uint4(uint4* words, global const uint4* at, bool wanted) {
    uint x = words->x, y = words->y, z = words->z, w = words->w;
    asm volatile("{ .reg .pred p; setp.ne.u32 p, %5, 0; @p ld.relaxed.gpu.global.v4.u32 {%0, %1, %2, %3}, [%4]; }"
                 : "+r"(x), "+r"(y), "+r"(z), "+r"(w) : "l"(at), "r"((uint)wanted) : "memory");
    *words = (uint4)(x, y, z, w);
}
INLINE void poll_uint2(uint2* words, global const uint2* at, bool wanted) {
    uint x = words->x, y = words->y;
    asm volatile("{ .reg .pred p; setp.ne.u32 p, %3, 0; @p ld.relaxed.gpu.global.v2.u32 {%0, %1}, [%2]; }"
                 : "+r"(x), "+r"(y) : "l"(at), "r"((uint)wanted) : "memory");
    *words = (uint2)(x, y);
}

// Whether this group is the last of `count` to get here. If it is, it sees all that the others wrote before.
INLINE bool is_last_to_arrive(global int* counter, int count, local int* slot) {
    barrier(CLK_GLOBAL_MEM_FENCE | CLK_LOCAL_MEM_FENCE);
    if (ITEM == 0) *slot = count_arrival(counter, count);
    barrier(CLK_GLOBAL_MEM_FENCE | CLK_LOCAL_MEM_FENCE);
    return *slot == count - 1;
}

INLINE void join_warp(void) { asm volatile("bar.warp.sync 0xffffffff;" ::: "memory"); }
INLINE bool is_last_warp_to_arrive(global int* counter, int count) {
    join_warp();
    const int before = LANE == 0 ? count_arrival(counter, count) : 0;
    join_warp();
    return integer_from_lane(before, 0) == count - 1;
}

// Copies 16 bytes to local memory in the background, or writes zeros if not `valid`.
INLINE void copy_async(uint to, global const void* from, bool valid) {
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(to), "l"(from), "r"(valid ? 16 : 0) : "memory");
}
INLINE void copy_async_if(bool is_wanted, uint to, global const void* from) {
    asm volatile("{ .reg .pred p; setp.ne.u32 p, %2, 0; @p cp.async.cg.shared.global [%0], [%1], 16; }" ::"r"(to),
                 "l"(from), "r"((uint)is_wanted)
                 : "memory");
}
INLINE void copy_word_async(uint to, global const void* from, bool valid) {
    asm volatile("cp.async.ca.shared.global [%0], [%1], 4, %2;" ::"r"(to), "l"(from), "r"(valid ? 4 : 0) : "memory");
}
INLINE void commit_copies(void) { asm volatile("cp.async.commit_group;" ::: "memory"); }
#define AWAIT_COPIES(but) asm volatile("cp.async.wait_group %0;" ::"n"(but) : "memory")

INLINE int load_local_word(uint at) {
    int word;
    asm volatile("ld.shared.b32 %0, [%1];" : "=r"(word) : "r"(at) : "memory");
    return word;
}

// Four 8 x 8 matrices of 16-bit values. Each lane gives the address of one row.
#define LOAD_MATRICES(form, v, address)                                                   \
    asm volatile("ldmatrix.sync.aligned.m8n8.x4" form ".shared.b16 {%0, %1, %2, %3}, [%4];" \
                 : "=r"(v.x), "=r"(v.y), "=r"(v.z), "=r"(v.w) : "r"(address) : "memory")

// sums[16 x 8] += a[16 x 16] * b[16 x 8], on tensor cores. `kind` is "f16" or "bf16".
#define MMA(kind, sums, a, b0, b1)                                                                                  \
    asm("mma.sync.aligned.m16n8k16.row.col.f32." kind "." kind ".f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, " \
        "{%0, %1, %2, %3};"                                                                                         \
        : "+f"((sums)[0]), "+f"((sums)[1]), "+f"((sums)[2]), "+f"((sums)[3])                                        \
        : "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w), "r"(b0), "r"(b1))
// sums[16 x 8] += a[16 x 32] * b[32 x 8], of unsigned and signed bytes.
#define MMA_OF_BYTES(sums, a, b0, b1)                                                                    \
    asm("mma.sync.aligned.m16n8k32.row.col.s32.u8.s8.s32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, " \
        "{%0, %1, %2, %3};"                                                                              \
        : "+r"((sums)[0]), "+r"((sums)[1]), "+r"((sums)[2]), "+r"((sums)[3])                             \
        : "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w), "r"(b0), "r"(b1))
// As MMA in f16, with a[16 x 8]. A lane's sums for the upper and lower eight rows lie apart.
#define MMA_OF_8(upper, lower, a0, a1, b)                                                                       \
    asm("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};" \
        : "+f"((upper)[0]), "+f"((upper)[1]), "+f"((lower)[0]), "+f"((lower)[1])                                \
        : "r"(a0), "r"(a1), "r"(b))
