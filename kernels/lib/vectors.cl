// What CPU kernels share. A group is one item, which runs a core's loop on vectors of LANES values.
#pragma own LooseWord LooseShort HalfBits Floats converted_halves
#include "lib/lanes.cl"
#include "lib/unaligned.cl"

#if defined(__x86_64__) || defined(__aarch64__)
// OpenCL's own `prefetch` does nothing on PoCL. Any address is safe.
#define PREFETCH(address) __builtin_prefetch(address)
// Only as far as the second-level cache.
#define PREFETCH_FAR(address) __builtin_prefetch(address, 0, 2)
// For what will not be read again before it is evicted.
#define PREFETCH_ONCE(address) __builtin_prefetch(address, 0, 0)
#else
#define PREFETCH(address) ((void)0)
#define PREFETCH_FAR(address) ((void)0)
#define PREFETCH_ONCE(address) ((void)0)
#endif
#define CACHE_LINE 64

// For formats/matrix.cl: a tile's size need not be a multiple of a vector's.
typedef Word __attribute__((aligned(4))) LooseWord;
typedef Short __attribute__((aligned(4))) LooseShort;
#define FETCH(type, address) (*(global const Loose##type*)(address))

#if LANES == 16 && !INTEGERS && defined(__AVX512F__)
// For formats/group.cl: PoCL's vload_half16 takes four instructions.
typedef short HalfBits __attribute__((vector_size(32)));
typedef float Floats __attribute__((vector_size(64)));
INLINE Real converted_halves(Short bits) {
    const Floats none = __builtin_astype((Real)0, Floats);
    // All lanes, in the current rounding mode.
    return __builtin_astype(__builtin_ia32_vcvtph2ps512_mask(__builtin_astype(bits, HalfBits), none, 0xffff, 4), Real);
}
#define HALF_TO_REAL converted_halves
#endif

// In a function, the loop would be optimised before its length is known, and then stay a loop.
#define PREFETCH_BYTES(start, bytes) \
    UNROLL for (int line_at = 0; line_at < (bytes); line_at += CACHE_LINE) PREFETCH((start) + line_at)
