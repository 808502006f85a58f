// Tiles of 16-bit rows, which are copied as they are, and of quantized ones, which are decoded to f16. See tiles.cl.
#pragma own request_tile receive_tile
#define BUFFER_BYTES (2 * TILE_BYTES)

#define DECODE_ROWS(x, X, at, width)                                                 \
    FOR_EACH_RUN((width) / 32, count) {                                              \
        float4 values[8];                                                            \
        decode_block_##X(RUN_OF(x, X, run, 32), values);                             \
        UNROLL for (int i = 0; i < 4; ++i)                                           \
            *(local uint4*)(tile + (at) + OWN_PIECE_AT(4 * run + i, (width) / 32)) = \
                pack_eight_f16(values[2 * i], values[2 * i + 1]);                    \
    }

INLINE void request_tile(const Args* a, const Source* source, local uchar* buffers, uint turn, int first,
                         const int count) {
    local uchar* tile = buffers + turn % 2 * TILE_BYTES;
#if K_QUANTIZED
    DECODE_ROWS(k, K, KEYS_AT(0), KEY_WIDTH)
#else
    COPY_ROWS(k, K, KEYS_AT(0), KEY_WIDTH)
#endif
#if V_QUANTIZED
    DECODE_ROWS(v, V, VALUES_AT(0), SLICE_WIDTH)
#else
    COPY_ROWS(v, V, VALUES_AT(0), SLICE_WIDTH)
#endif
    commit_copies();
}

INLINE local const uchar* receive_tile(local uchar* buffers, uint turn, const int count) {
    AWAIT_COPIES(0);
    publish_tile();
    return buffers + turn % 2 * TILE_BYTES;
}
