// What every kernel uses: typed loads and stores of any vector width, loops, and fault reports.
#pragma once

#ifdef __AVX512F__
// Without this, LLVM splits 512-bit vectors in two.
#define ENTRY_ATTRIBUTES __attribute__((min_vector_width(512)))
#else
#define ENTRY_ATTRIBUTES
#endif

#define INLINE static inline __attribute__((always_inline))
#define UNROLL _Pragma("unroll")
#define JOIN_NOW(a, b) a##b
#define JOIN(a, b) JOIN_NOW(a, b)
#define CEIL_DIV(a, b) (((a) + (b) - 1) / (b))
#define ITEM ((int)get_local_id(0))

#ifdef END_WITH_BARRIER
// A lone item waits for nobody, and this driver miscompiles some kernels that have barriers. GROUP_SIZE is not yet
// defined here.
INLINE void wait_for_group(cl_mem_fence_flags flags) { barrier(flags); }
#undef barrier
#define barrier(flags) (GROUP_SIZE == 1 ? (void)0 : wait_for_group(flags))
#endif

// Names for vectors of one, so that a width can be a parameter.
typedef char char1;
typedef short short1;
typedef ushort ushort1;
typedef int int1;
typedef uint uint1;
typedef long long1;
typedef float float1;
#define as_float1 as_float
#define as_int1 as_int
#define as_uint1 as_uint
#define convert_char1 convert_char
#define convert_short1 convert_short
#define convert_ushort1 convert_ushort
#define convert_int1 convert_int
#define convert_uint1 convert_uint
#define convert_long1 convert_long
#define convert_float1 convert_float
#define convert_char1_sat convert_char_sat
#define convert_short1_sat convert_short_sat
#define convert_int1_sat convert_int_sat
#define convert_long1_sat convert_long_sat
// PoCL renames these stems with macros, which would act before a width is joined on.
#undef vload
#undef vstore
#undef vloada_half
#undef vstorea_half
#define _cl_vload_half1 vload_half
#define vloada_half1 vload_half
#define vload_half1 vload_half
#define vstorea_half1_rte vstore_half_rte
#define vload1(i, p) ((p)[i])
#define vstore1(value, i, p) ((p)[i] = (value))

// LOAD and STORE move `width` values of `type` at `base + index` values, which must be aligned to the whole vector.
// Floats of every type are f32 in registers. Activations pass through these two and nothing else.
#define LOAD(type, width, base, index) JOIN(load_, type)(width, base, index)
#define STORE(type, width, base, index, value) JOIN(store_, type)(width, base, index, value)

#define BYTES_OF(type) JOIN(bytes_of_, type)
#define bytes_of_f32 4
#define bytes_of_f16 2
#define bytes_of_bf16 2

#define AT(scalar, n, base, i) (*(global JOIN(scalar, n)*)((global scalar*)(base) + (i)))
#define CONVERT(scalar, n, value) JOIN(convert_, JOIN(scalar, n))(value)
#define load_f32(n, base, i) AT(float, n, base, i)
#define load_bf16(n, base, i) JOIN(as_float, n)(CONVERT(uint, n, AT(ushort, n, base, i)) << 16)
#define load_i8(n, base, i) AT(char, n, base, i)
#define load_i16(n, base, i) AT(short, n, base, i)
#define load_i32(n, base, i) AT(int, n, base, i)
#define load_i64(n, base, i) AT(long, n, base, i)
#define store_f32(n, base, i, value) (AT(float, n, base, i) = (value))
#define store_bf16(n, base, i, value) \
    (AT(ushort, n, base, i) = CONVERT(ushort, n, ROUND_TO_BF16(JOIN(as_uint, n)(value))))
#define store_i8(n, base, i, value) (AT(char, n, base, i) = TO_INTEGER(char, n, value))
#define store_i16(n, base, i, value) (AT(short, n, base, i) = TO_INTEGER(short, n, value))
#define store_i32(n, base, i, value) (AT(int, n, base, i) = TO_INTEGER(int, n, value))
#define store_i64(n, base, i, value) (AT(long, n, base, i) = TO_INTEGER(long, n, value))

#ifdef __NV_CL_C_VERSION
// This compiler would move the halves of a vector to and from memory one by one.
#define HALVES(n, load, store)                                                                                   \
    INLINE float##n from_halves##n(ushort##n bits) { return load(0, (const half*)&bits); }                       \
    INLINE ushort##n to_halves##n(float##n value) { ushort##n bits; store(value, 0, (half*)&bits); return bits; }
HALVES(1, vload_half, vstore_half_rte)
HALVES(2, vload_half2, vstore_half2_rte)
HALVES(4, vload_half4, vstore_half4_rte)
HALVES(8, vload_half8, vstore_half8_rte)
HALVES(16, vload_half16, vstore_half16_rte)
#define load_f16(n, base, i) JOIN(from_halves, n)(AT(ushort, n, base, i))
#define store_f16(n, base, i, value) (AT(ushort, n, base, i) = JOIN(to_halves, n)(value))
#else
#define load_f16(n, base, i) JOIN(vloada_half, n)(0, (global const half*)(base) + (i))
#define store_f16(n, base, i, value) JOIN(JOIN(vstorea_half, n), _rte)(value, 0, (global half*)(base) + (i))
#endif

// To nearest even. A NaN is made quiet instead, since the carry could turn it into infinity or zero.
#define ROUND_TO_BF16(bits) \
    (((bits) & 0x7fffffffu) > 0x7f800000u ? (bits) >> 16 | 0x40u : ((bits) + 0x7fffu + ((bits) >> 16 & 1u)) >> 16)

// Walks this group's share of a->items. See `spread` in ops/src/core/dispatch.hpp.
#define FOR_EACH_ITEM(i)                                                                                         \
    for (Index i = (Index)group * GROUP_SHARE + ITEM, end_ = min((Index)a->items, (Index)(group + 1) * GROUP_SHARE); \
         i < end_; i += GROUP_SIZE)

// The fault record holds the code of the first launch that met a fault, and a number for its message. HAS_FAULT sees
// those of earlier steps. POLL_FAULT also sees other groups', but passes the caches, so it is too slow for every item.
#define HAS_FAULT() (*(global int*)a->fault != 0)
#define POLL_FAULT() (*(volatile global int*)a->fault != 0)
#define REPORT_FAULT(number) report_fault(a->fault, a->fault_code, number)
INLINE void report_fault(global uchar* record, int code, long number) {
    if (atomic_cmpxchg((volatile global int*)record, 0, code) == 0) ((global long*)record)[1] = number;
}

INLINE float sum1(float x) { return x; }
INLINE float sum2(float2 x) { return x.x + x.y; }
INLINE float sum4(float4 x) { return sum2(x.lo + x.hi); }
INLINE float sum8(float8 x) { return sum4(x.lo + x.hi); }
INLINE float sum16(float16 x) { return sum8(x.lo + x.hi); }
INLINE float greatest1(float x) { return x; }
INLINE float greatest2(float2 x) { return fmax(x.x, x.y); }
INLINE float greatest4(float4 x) { return greatest2(fmax(x.lo, x.hi)); }
INLINE float greatest8(float8 x) { return greatest4(fmax(x.lo, x.hi)); }
INLINE float greatest16(float16 x) { return greatest8(fmax(x.lo, x.hi)); }
