// Multiplies f32 on tensor cores, from Ampere on. They read only the first 11 bits of a number, so three products of
// such parts make one with the error of f32. They also cut their sums short, so add up long ones outside.
//
// A product is sums[16 x 8] + a[16 x 8] * b[8 x 8]. Of the sums and of a, a lane has columns 2 SLOT and 2 SLOT + 1 of
// row LINE, and then of row LINE + 8. Of b it has those rows of column LINE.
#pragma once
#include "nvidia/ptx.cl"

#define LINE (LANE / 4)
#define SLOT (LANE % 4)

INLINE float4 multiply_first_bits(float4 sums, float4 a, float2 b) {
    asm("mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, "
        "{%0, %1, %2, %3};"
        : "+f"(sums.x), "+f"(sums.y), "+f"(sums.z), "+f"(sums.w)
        : "r"(as_uint(a.x)), "r"(as_uint(a.z)), "r"(as_uint(a.y)), "r"(as_uint(a.w)), "r"(as_uint(b.x)),
          "r"(as_uint(b.y)));
    return sums;
}

INLINE float4 last_bits(float4 x) { return x - as_float4(as_uint4(x) & 0xffffe000u); }

// What `multiply_first_bits` leaves out. An infinite operand makes it NaN.
INLINE float4 multiply_last_bits(float4 sums, float4 a, float2 b) {
    return multiply_first_bits(multiply_first_bits(sums, last_bits(a), b), a, last_bits(b.xyxy).lo);
}

INLINE float4 multiply_add(float4 sums, float4 a, float2 b) {
    return multiply_first_bits(multiply_last_bits(sums, a, b), a, b);
}
