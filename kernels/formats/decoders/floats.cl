// f32, f16 and bf16 as formats: a group's words are its values, and it has no head.
#pragma own float_value
#define GROUP_WORDS (8 * VALUE_BYTES)
#define BLOCK_GROUPS 1
#define QUANT_BITS 0
#include "formats/group.cl"

#define value_f32(group, i) JOIN(as_float, LANES)((group)->words[i])
#define value_f16(group, i) LOW_HALF((group)->words[(i) / 2] >> ((i) % 2 * 16))
#define value_bf16(group, i) \
    JOIN(as_float, LANES)((i) % 2 ? (group)->words[(i) / 2] & 0xffff0000u : (group)->words[(i) / 2] << 16)

INLINE Real float_value(const Group* group, int i) { return JOIN(value_, MATRIX_TYPE)(group, i); }
