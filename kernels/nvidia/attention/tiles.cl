// A tile of KEYS keys and values in local memory, as the tensor cores read it.
//
// A piece is eight 16-bit values of a row. With two PARTS, a value is the sum of a high part and of a low part that
// holds what rounding took from it. A tile has one slice of the values' columns, which is SLICE_WIDTH wide.
//
// TILES_FILE brings tiles into BUFFER_BYTES of local memory, with these functions, which all items call unless
// there are FETCH_WARPS:
//   request_tile(a, source, buffers, turn, first, count)   starts on `count` keys from `first` on. Turns count from 0
//   receive_tile(buffers, turn, count)                     gives up the tile before, and returns this one
#pragma own Source first_column_of source_of place_of row_for units_of split_pair publish_tile
#include "nvidia/ptx.cl"
#include "lib/attention/cache.cl"
#include "lib/attention/scores.cl"

#define KEY_PIECES (KEY_WIDTH / 8)
#define SLICE_PIECES (SLICE_WIDTH / 8)
#define SLICES CEIL_DIV(VALUE_WIDTH, SLICE_WIDTH)
#if SCALED
// The same piece of all keys lies side by side, and a gap puts the pieces of one key in different banks.
#define PIECE_BYTES (16 * KEYS + 16)
#define PIECE_AT(piece, place) ((piece) * PIECE_BYTES + (place) * 16)
#define ROWS_BYTES(pieces) ((pieces) * PIECE_BYTES)
// A float2 follows: what a stored 1 stands for, among the keys and among the values.
#define UNITS_AT VALUES_AT(PARTS)
#define TILE_BYTES (CEIL_DIV(UNITS_AT + 8, 128) * 128)
#else
// A copy is fast only if each 128 bytes stay together. So eight pieces of all keys make a panel, which is swizzled.
#define PANEL_BYTES (128 * KEYS)
#define PIECE_AT(piece, place) ((piece) / 8 * PANEL_BYTES + (place) * 128 + (((piece) ^ (place)) & 7) * 16)
#define ROWS_BYTES(pieces) (CEIL_DIV(pieces, 8) * PANEL_BYTES)
#define TILE_BYTES VALUES_AT(PARTS)
#endif
#define KEYS_AT(part) ((part) * ROWS_BYTES(KEY_PIECES))
#define VALUES_AT(part) (KEYS_AT(PARTS) + (part) * ROWS_BYTES(SLICE_PIECES))

// The keys of one head of one sequence, and one slice of their values.
typedef struct {
    long batch;
    int key_head, slice;
    // The nearest of these stands in for any other key, which gets no weight.
    int first_key, last_key;
    global const uchar *k, *v;
} Source;

// The last slice may overlap the one before.
INLINE int first_column_of(int slice) { return min(slice * SLICE_WIDTH, VALUE_WIDTH - SLICE_WIDTH); }

INLINE Source source_of(const Args* a, long batch, int key_head, int slice, int begin, int end) {
    global const uchar* values = V_ROW(batch, key_head, 0) + V_BYTES(first_column_of(slice));
    return (Source){batch, key_head, slice, begin, end - 1, K_ROW(batch, key_head, 0), values};
}

// Keys are shuffled within each sixteen, so that a lane's scores are for four neighbours.
INLINE uint place_of(uint key) { return key & ~14u | (key & 2) << 2 | (key & 12) >> 1; }

// Walks an item's share of a tile's rows, which have `runs` runs of values each. It keeps to one `run` of its keys.
#define FETCH_ITEMS (FETCH_WARPS ? 32 * FETCH_WARPS : GROUP_SIZE)
#define KEYS_A_PASS(runs) (FETCH_ITEMS / (runs))
#define PASSES(runs, count) CEIL_DIV(count, KEYS_A_PASS(runs))
#define FOR_EACH_RUN(runs, count)                                                                                \
    UNROLL for (uint pass = 0, run = (uint)ITEM % (runs), key = (uint)ITEM / (runs); pass < PASSES(runs, count); \
                ++pass, key += KEYS_A_PASS(runs))                                                                \
        if ((FETCH_ITEMS % (runs) == 0 || ITEM < KEYS_A_PASS(runs) * (runs)) &&                                  \
            ((pass + 1) * KEYS_A_PASS(runs) <= (count) || key < (count)))
// Where a piece of that key lies in the tile. The compiler does not see by itself that passes are a constant apart.
#define OWN_PIECE_AT(piece, runs)                                                     \
    (PIECE_AT(piece, place_of((uint)ITEM / (runs) + pass * KEYS_A_PASS(runs) % 16)) + \
     PIECE_AT(0, pass * KEYS_A_PASS(runs) / 16 * 16))
// Where a run of `values` values begins in memory. `x` is k or v, and `X` is K or V.
#define RUN_OF(x, X, run, values)                  \
    (source->x + (run) * (uint)X##_BYTES(values) + \
     (ulong)row_for(a, source, first + key) * (uint)X##_BYTES(STRIDE(x, token)))

// Starts background copies of 16-bit rows. A last piece that is alone stands twice.
#define COPY_ROWS(x, X, at, width)                                                           \
    FOR_EACH_RUN(CEIL_DIV(width, 16) * 2, count)                                             \
        copy_async(SHARED_ADDRESS(tile) + (at) + OWN_PIECE_AT(run, CEIL_DIV(width, 16) * 2), \
                   RUN_OF(x, X, min(run, (width) / 8 - 1u), 8), true);

INLINE uint row_for(const Args* a, const Source* source, int key) {
#if WINDOWED
    key = max(key, source->first_key);
#endif
    return row_of_key(a, source->batch, min(key, source->last_key));
}

// Where pack.cl leaves a tile.
#define PACKED_TILE(source, first)                                                                               \
    (a->packed + TILE_BYTES * ((((source)->batch * KEY_HEADS + (source)->key_head) * SLICES + (source)->slice) * \
                                   CEIL_DIV(a->keys, KEYS) + (uint)(first) / KEYS))

INLINE float2 units_of(local const uchar* tile) {
#if SCALED
    return *(local const float2*)(tile + UNITS_AT);
#else
    return 1;
#endif
}

// Two values in f16, and then what that rounding lost.
INLINE uint2 split_pair(float2 x) {
    const uint high = pack_f16(x.x, x.y);
    const float2 rest = x - unpack_f16(high);
    return (uint2)(high, pack_f16(rest.x, rest.y));
}

// Lets the tensor cores see what all items have written to local memory.
INLINE void publish_tile(void) {
#if BY_WGMMA
    asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
#endif
    barrier(CLK_LOCAL_MEM_FENCE);
}

#include TILES_FILE
