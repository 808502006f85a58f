// What CPU kernels share. A group is one item, which runs a core's loop on vectors of LANES values.
#pragma own LooseWord LooseShort prefetch_bytes
#include "lib/lanes.cl"

#if defined(__x86_64__) || defined(__aarch64__)
// OpenCL's own `prefetch` does nothing on PoCL. Any address is safe.
#define PREFETCH(address) __builtin_prefetch(address)
#else
#define PREFETCH(address) ((void)0)
#endif
#define CACHE_LINE 64

// LANES floats of any type at `base + index` values, with no need for alignment.
#define UNALIGNED(type, base, index) JOIN(unaligned_, type)(base, index)
#define unaligned_f32(base, i) JOIN(vload, LANES)(0, (global const float*)(base) + (i))
#define unaligned_f16(base, i) JOIN(vload_half, LANES)(0, (global const half*)(base) + (i))
#define unaligned_bf16(base, i) \
    JOIN(as_float, LANES)(CONVERT(uint, LANES, JOIN(vload, LANES)(0, (global const ushort*)(base) + (i))) << 16)

// For formats/matrix.cl: a tile's size need not be a multiple of a vector's.
typedef Word __attribute__((aligned(4))) LooseWord;
typedef Short __attribute__((aligned(4))) LooseShort;
#define FETCH(type, address) (*(global const Loose##type*)(address))

INLINE void prefetch_bytes(global const uchar* start, int bytes) {
    UNROLL for (int at = 0; at < bytes; at += CACHE_LINE) PREFETCH(start + at);
}
