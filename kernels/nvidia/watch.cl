// Lets a link read the inputs that its launch lists as `watched` before the link before has ended:
//
//     AWAIT_UNWATCHED();                   in place of AWAIT_INPUTS()
//     float4 x = load_watched4(at);
//     WHILE_MISSING(is_blank4(x)) x = load_watched4(at);
//
// Whole warps must reach the loop, and all other reads of those inputs must come after it. If CAN_WATCH, x may also
// start as a blank, and if IS_WATCHING, its first load may precede the wait. These are the forms for a launch that has
// nothing to wait for, and for a chain that does not look ahead. lookahead.cl has the others.
#pragma once
#include "nvidia/ptx.cl"

// No product gives this NaN. An input that has it all the same is only read later.
#define BLANK 0xffffffffu

INLINE bool is_blank(float x) { return as_uint(x) == BLANK; }
INLINE bool is_blank4(float4 x) {
    const uint4 bits = as_uint4(x);
    return max(max(bits.x, bits.y), max(bits.z, bits.w)) == BLANK;
}

#ifndef LOOKAHEAD_WORD
#define CAN_WATCH 0
#define IS_WATCHING 0
#define AWAIT_UNWATCHED() AWAIT_INPUTS()
#define WHILE_MISSING(is_missing) if (false)
#define PREFETCH_WEIGHTS(group)
INLINE float load_watched(global const float* at) { return *at; }
INLINE float4 load_watched4(global const float* at) { return *(global const float4*)at; }
#endif
