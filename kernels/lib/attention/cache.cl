// Keys and values that may be in block formats, each its own. With K_QUANTIZED there is decode_block_K, and with
// V_QUANTIZED, decode_block_V. This file comes before lanes.cl, whose macros end with each decoder's scope.
#include "lib/common.cl"

#if K_QUANTIZED
#include_as K "lib/attention/blocks.cl"
#define K_BYTES(values) block_bytes_K(values)
#else
#define K_BYTES(values) ((long)(values) * BYTES_OF(K_TYPE))
#endif

#if V_QUANTIZED
#include_as V "lib/attention/blocks.cl"
#define V_BYTES(values) block_bytes_V(values)
#else
#define V_BYTES(values) ((long)(values) * BYTES_OF(V_TYPE))
#endif
