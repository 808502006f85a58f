// As tiles_copied.cl for 16-bit rows on Hopper, but only the first FETCH_WARPS warps request tiles, and only the others
// receive them. A warp that starts many copies stands still until most have come. And without a barrier for each tile,
// the teams that multiply drift apart, so that one takes its softmax while the other has the tensor cores.
#pragma own start_buffers request_tile receive_tile
#include "nvidia/hopper.cl"

#define FULL(turn) (SHARED_ADDRESS(buffers) + BUFFERS * TILE_BYTES + 16 * ((turn) % BUFFERS))
#define EMPTY(turn) (FULL(turn) + 8)
#define BUFFER_BYTES (BUFFERS * TILE_BYTES + 128)

// All items call this first.
INLINE void start_buffers(local uchar* buffers) {
    if (ITEM < BUFFERS) start_barrier(FULL(ITEM), 32 * FETCH_WARPS), start_barrier(EMPTY(ITEM), WARPS - FETCH_WARPS);
    barrier(CLK_LOCAL_MEM_FENCE);
}

INLINE void request_tile(const Args* a, const Source* source, local uchar* buffers, uint turn, int first,
                         const int count) {
    local uchar* tile = buffers + turn % BUFFERS * TILE_BYTES;
    await_phase(EMPTY(turn), turn / BUFFERS % 2 ^ 1);
    COPY_ROWS(k, K, KEYS_AT(0), KEY_WIDTH)
    COPY_ROWS(v, V, VALUES_AT(0), SLICE_WIDTH)
    arrive_after_copies(FULL(turn));
}

INLINE local const uchar* receive_tile(local uchar* buffers, uint turn, const int count) {
    if (turn > 0 && LANE == 0) arrive(EMPTY(turn - 1));
    await_phase(FULL(turn), turn / BUFFERS % 2);
    show_writes_to_tensor_cores();
    join_warp();
    return buffers + turn % BUFFERS * TILE_BYTES;
}
