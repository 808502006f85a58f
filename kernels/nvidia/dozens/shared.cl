// How multiply.cl deals out its work, and what its group keeps in local memory.
#pragma own Cells Slot Rings Room Shared Share
#include "nvidia/hopper.cl"
#define HALF_TO_REAL f16_to_float
#define SlabPlace local const uchar*
#define SLAB_SOURCE
#define FETCH(type, address) (*(local const type*)(address))
#define FETCH_TAIL(tails, cell) (tails)[cell]
#define CODEBOOK_SPACE local
#include "nvidia/dozens/results.cl"

// The warps that have the same columns, and so share a ring of x. Each has one pair of the job.
#define JOB_PAIRS (4 * ROW_TEAMS)
#define SHARES (4 / ROW_TEAMS)

// A step is 64 columns of all tokens. A stage of weights has a whole number of slots.
#define STEP_BYTES (TOKENS * 128)
#define SLOT_BYTES (SLOT_STEPS * STEP_BYTES)
#define BAND_BYTES (SWIZZLED ? 2048 : STAGE_TILES / STRIPE_TILES * STRIPE_BYTES)

typedef struct {
    Group band[2];
} Cells;

// Guards one place in a ring of x.
typedef struct {
    ulong full;
    // The warps that have done with it.
    uint leavers, unused;
} Slot;

typedef struct {
    uint4 x[SHARES][SLOTS][SLOT_BYTES / 16];
    uint4 weights[SHARES * JOB_PAIRS][STAGES][2][BAND_BYTES / 16];
} Rings;

typedef union {
    Rings rings;
    // The padding spreads a warp's writes over the banks.
    float4 sums[SHARES][TOKENS][4 * JOB_PAIRS + 1];
} Room;

typedef struct {
    Room room;
    Slot slots[SHARES][SLOTS];
    // What a 1 in each token's sums stands for. If its groups differ in their bands, it also has the inverse, else 0.
    float units[TOKENS], scales[TOKENS];
#if CODEBOOK_BYTES
    uint4 codebook[CODEBOOK_BYTES / 16];
#endif
} Shared;

// An item's place in a job. In a link, LANE would be read anew for each use.
typedef struct {
    uint warp, lane, number;
    // In tiles of 128 columns. A team for which there is no share has none.
    uint begin, end;
    global const uchar* sources[2];
} Share;
