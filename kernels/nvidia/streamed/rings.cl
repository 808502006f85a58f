// What the warps of streamed.cl share in local memory. Each of three rings has a pair of barriers for each of its
// places: its writers fill a place once it is empty, and its readers empty it once it is full.
#include "nvidia/hopper.cl"
#define HALF_TO_REAL f16_to_float
#define FETCH(type, address) (*(local const type*)(address))
#define FETCH_TAIL(tails, cell) (tails)[cell]
#define SlabPlace local const uchar*
#define SLAB_SOURCE
#define CODEBOOK_SPACE global
#include "lib/lanes.cl"
// The operands were rounded, so an activation need not be right to the last digits.
#define rough_exp2 power_of_two
#define rough_inverse approximate_inverse
#define ROUGH_FUNCTIONS 1
#define PAIR_KNOWS_EXPERT 1
#include "lib/product/pairs.cl"

#define TILES CEIL_DIV(COLUMNS, 128)
// The warps that multiply, each of which has one pair of bands.
#define JOB_PAIRS (4 * TEAMS)
#define SLABS (2 * JOB_PAIRS)
#define STAGE_BYTES (STAGE_TILES / STRIPE_TILES * STRIPE_BYTES)
#define SPLIT_TILES (CEIL_DIV(TILES, SPLITS * STAGE_TILES) * STAGE_TILES)
#define FIRST_TILE(job) ((job).number % SPLITS * SPLIT_TILES)
#define END_TILE(job) (SPLITS == 1 ? TILES : min((int)FIRST_TILE(job) + SPLIT_TILES, TILES))

// No tokens mean that there are no more jobs.
typedef struct {
    uint number;
    int expert, first_token, tokens, first_pair;
} Job;

typedef struct {
    // For each token, its scale, which comes with the job's first tile of x.
    float scales[TOKENS] __attribute__((aligned(16)));
    // For each token of an expert, its choice and its row of x. Those past the job's repeat the last.
    int choices[TOKENS], sources[TOKENS];
    Job job;
} Ticket;

typedef struct {
    ulong full, empty;
} Gates;

typedef struct {
    // A tile's two steps of 64 columns, as prepare.cl has them.
    uint4 x[X_PLACES][2][TOKENS * 8];
    uint4 weights[WEIGHT_PLACES][SLABS][STAGE_BYTES / 16];
    Ticket tickets[TICKET_PLACES];
    Gates x_gates[X_PLACES], weight_gates[WEIGHT_PLACES], ticket_gates[TICKET_PLACES];
    // Nobody waits at these. To arrive there costs less than to ask whether there is a place to leave.
    Gates spare_gates;
} Rings;

// A place in a ring, and the parity of the phase that is awaited there.
typedef struct {
    uint place, parity;
} Turn;

// Every place starts empty, so a writer awaits the phase before the first.
#define FIRST_READ ((Turn){0, 0})
#define FIRST_WRITE ((Turn){0, 1})

INLINE void move_on(Turn* turn, uint places) {
    if (++turn->place == places) turn->place = 0, turn->parity ^= 1;
}

#define FULL(ring, place) SHARED_ADDRESS(&rings->ring##_gates[place].full)
#define EMPTY(ring, place) SHARED_ADDRESS(&rings->ring##_gates[place].empty)

INLINE void arrive_as_warp(uint at) {
    join_warp();
    if (LANE == 0) arrive(at);
}

INLINE Job await_job(local const Rings* rings, Turn turn) {
    await_phase(FULL(ticket, turn.place), turn.parity);
    Job job = rings->tickets[turn.place].job;
    // The shuffles tell the assembler that a warp's lanes agree.
    job.tokens = integer_from_lane(job.tokens, 0);
    if (SPLITS > 1) job.number = integer_from_lane(job.number, 0);
    return job;
}

INLINE void leave_job(local const Rings* rings, Turn* turn) {
    arrive_as_warp(EMPTY(ticket, turn->place));
    move_on(turn, TICKET_PLACES);
}
