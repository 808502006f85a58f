// A product for many tokens on Hopper, whose weights stream through local memory as they are stored. A job is up to
// TOKENS tokens, all of one expert, and JOB_PAIRS pairs of bands. A group stays on its compute unit and takes job after
// job. Four warps only fetch. In each of the TEAMS of four others, a warp decodes one pair of bands to 16 bits in its
// registers, and multiplies them by as many tokens as the least of a few widths that holds the job's.
// FOR_EACH_WIDTH lists those, and each has its own WGMMA_TEXT_ and SUM_OPERANDS_, which list its accumulators.
#include "nvidia/streamed/rings.cl"
#include "nvidia/streamed/fetch.cl"

typedef struct {
    Group band[2];
} Cells;
#include "nvidia/halves.cl"

// The turns of a warp that multiplies.
typedef struct {
    Turn x, weights;
    // The barrier that empties the tile of x which the tensor cores may still be reading.
    uint held;
} Turns;

INLINE void leave_held_tile(Turns* turns, uint next) {
    if (LANE == 0) arrive(turns->held);
    turns->held = next;
}
#define NO_TILE SHARED_ADDRESS(&rings->spare_gates.empty)

// Keeps the compiler from moving the sums while the tensor cores own them.
INLINE void pin_sums(float* sums, int width) {
#define PIN(n) if (width == n) asm volatile("" : SUM_OPERANDS_##n::"memory");
    FOR_EACH_WIDTH(PIN)
}

INLINE void multiply_fragment(float* sums, int width, uint4 w, ulong x) {
#define MULTIPLY(n) \
    if (width == n) \
        asm volatile("//90a " WGMMA_TEXT_##n : SUM_OPERANDS_##n : "r"(w.x), "r"(w.y), "r"(w.z), "r"(w.w), "l"(x));
    FOR_EACH_WIDTH(MULTIPLY)
}

// The tensor cores work on one batch of fragments while the next is decoded, so two must fit beside the sums.
#define BATCH_OF(width) ((width) / 2 + 2 * GROUP_WORDS + 64 <= TEAM_REGISTERS ? 4 : 2)
// Where not even those fit, the other teams keep the tensor cores busy.
#define OVERLAPS(width) ((width) / 2 + 56 < TEAM_REGISTERS)

INLINE void multiply_tile(const Args* a, local Rings* rings, Turns* turns, const Cells* cells, float* sums, int width) {
    Turn* x = &turns->x;
    const int batch = BATCH_OF(width);
    const ulong descriptor = swizzled_rows(SHARED_ADDRESS(rings->x)) + (ulong)x->place * (2 * TOKENS * 8);
    uint4 fragments[8];
    UNROLL for (int k = 0; k < 8; ++k) {
        fragments[k] = decode_fragment(cells, k);
        // The assembler would make a mere copy right after the load, into registers that the tensor cores may still be
        // reading. It cannot know that this changes nothing.
        if (!QUANT_BITS) fragments[k] ^= (uint)a->capacity >> 31;
        asm volatile("" : "+r"(fragments[k].x), "+r"(fragments[k].y), "+r"(fragments[k].z), "+r"(fragments[k].w));
        if ((k + 1) % batch != 0) continue;
        if (k + 1 == batch) {
            await_phase(FULL(x, x->place), x->parity);
            if (ROUTED) show_writes_to_tensor_cores();
        }
        begin_wgmmas();
        UNROLL for (int i = 0; i < 8; ++i)
            if (i / batch == k / batch)
                multiply_fragment(sums, width, fragments[i], descriptor + i / 4 * TOKENS * 8 + i % 4 * 2);
        commit_wgmmas();
        if (OVERLAPS(width))
            AWAIT_WGMMAS(1);
        else
            AWAIT_WGMMAS(0);
        if (k + 1 == batch) leave_held_tile(turns, EMPTY(x, x->place));
    }
    move_on(x, X_PLACES);
}

INLINE void multiply_job(const Args* a, local Rings* rings, Job job, Turns* turns, int warp, float* sums, int width) {
    pin_sums(sums, width);
#pragma unroll 1
    for (int first = FIRST_TILE(job); first < END_TILE(job); first += STAGE_TILES) {
        const uint place = turns->weights.place;
        await_phase(FULL(weight, place), turns->weights.parity);
        UNROLL for (int i = 0; i < STAGE_TILES; ++i) {
            Cells cells;
            UNROLL for (int band = 0; band < 2; ++band) {
                cells.band[band] = load_cell((SlabPlace)rings->weights[place][2 * warp + band], i, LANE);
                USE_CODEBOOK(cells.band[band], a->w0 - CODEBOOK_BYTES);
            }
            if (i == STAGE_TILES - 1) arrive_as_warp(EMPTY(weight, place));
            if (TILES % STAGE_TILES == 0 || i == 0 || first + i < TILES)
                multiply_tile(a, rings, turns, &cells, sums, width);
        }
        move_on(&turns->weights, WEIGHT_PLACES);
        // The assembler keeps registers for fragments that are in flight across a loop's end in all other loops too.
        if (ROUTED) AWAIT_WGMMAS(0);
    }
    AWAIT_WGMMAS(0);
    pin_sums(sums, width);
    leave_held_tile(turns, NO_TILE);
}

// sums[4e + 2b + i] is band b's, for token 8e + 2 * (LANE % 4) + i. The epilogue's loads for a run of tokens come
// before its stores, since the compiler must assume that a store could change them.
#define RUN_TOKENS (ROUTED ? 16 : 64)
INLINE void store_run(const Pair* pair, local const Ticket* ticket, Job job, int first, int end, float* sums) {
#define FOR_EACH_TOKEN                                                                                       \
    UNROLL for (int i = 0, at = first / 2, token = first + LANE % 4 * 2; i < RUN_TOKENS / 4;                 \
                ++i, at = first / 2 + i / 2 * 4 + i % 2, token = first + i / 2 * 8 + LANE % 4 * 2 + i % 2) \
        if (first + 4 * i < end)
    int results[RUN_TOKENS / 4];
    FOR_EACH_TOKEN {
        const float scale = ticket->scales[token], upper = sums[at] * scale, lower = sums[at + 2] * scale;
        results[i] = ROUTED ? ticket->choices[token] : job.first_token + min(token, job.tokens - 1);
        sums[at] = epilogue(pair, results[i], readable_row(pair, 0, LANE / 4), upper, lower);
        if (!PAIRED) sums[at + 2] = epilogue(pair, results[i], readable_row(pair, 1, LANE / 4), lower, lower);
    }
    const int row = pair->first_row[0] + LANE / 4;
    global uchar* y = pair->y + (long)row * BYTES_OF(Y_TYPE);
    FOR_EACH_TOKEN
        UNROLL for (int band = 0; band < (PAIRED ? 1 : 2); ++band)
            if (token < job.tokens && row + band * BAND_ROWS < pair->rows)
                STORE(Y_TYPE, 1, y, (long)results[i] * pair->rows + band * BAND_ROWS, sums[at + 2 * band]);
}

// Where SPLITS jobs share the columns, the last of their warps to finish adds up the sums in a fixed order.
// Returns whether this warp now holds the sums over all columns.
INLINE bool gather_splits(const Args* a, Job job, int warp, float* sums) {
#if SPLITS > 1
#define PART(split, e) parts[((split) * (TOKENS / 8) + (e)) * 32]
    const uint share = job.number / SPLITS * JOB_PAIRS + warp;
    global float4* parts = (global float4*)a->parts + (long)share * SPLITS * (TOKENS / 8) * 32 + LANE;
    UNROLL for (int e = 0; e < TOKENS / 8; ++e)
        PART(job.number % SPLITS, e) = (float4)(sums[4 * e], sums[4 * e + 1], sums[4 * e + 2], sums[4 * e + 3]);
    if (!is_last_warp_to_arrive((global int*)a->arrivals + share, SPLITS)) return false;
    UNROLL for (int i = 0; i < TOKENS / 2; ++i) sums[i] = 0;
#pragma unroll 1
    for (int split = 0; split < SPLITS; ++split)
        UNROLL for (int e = 0; e < TOKENS / 8; ++e) {
            const float4 part = PART(split, e);
            sums[4 * e] += part.x, sums[4 * e + 1] += part.y, sums[4 * e + 2] += part.z, sums[4 * e + 3] += part.w;
        }
#endif
    return true;
}

INLINE void do_job(const Args* a, local Rings* rings, local const Ticket* ticket, Job job, Turns* turns, int warp,
                   int width) {
    float sums[TOKENS / 2] = {0};
    multiply_job(a, rings, job, turns, warp, sums, width);
    // Reading it again costs less than registers for it.
    job = ticket->job;
    if (!gather_splits(a, job, warp, sums)) return;
    Pair pair = locate_pair(a, job.first_pair + warp);
    move_to_expert(a, &pair, job.expert);
    UNROLL for (int first = 0; first < TOKENS; first += RUN_TOKENS)
        if (first < width && first < job.tokens) store_run(&pair, ticket, job, first, width, sums);
}

INLINE void multiply_jobs(const Args* a, local Rings* rings, int warp) {
    Turns turns = {FIRST_READ, FIRST_READ, NO_TILE};
    Turn of_ticket = FIRST_READ;
    for (Job job; (job = await_job(rings, of_ticket)).tokens > 0; leave_job(rings, &of_ticket)) {
#define DO_IF_IT_HOLDS(width)                                                          \
    if (width == TOKENS || job.tokens <= width)                                        \
        do_job(a, rings, &rings->tickets[of_ticket.place], job, &turns, warp, width); \
    else
        FOR_EACH_WIDTH(DO_IF_IT_HOLDS) {}
    }
}

// A warp starts one barrier after another, so each has one place.
INLINE void start_gates(local Gates* gates, int places, int place, uint writers, uint readers) {
    if (place >= places || !is_elected()) return;
    start_barrier(SHARED_ADDRESS(&gates[place].full), writers);
    start_barrier(SHARED_ADDRESS(&gates[place].empty), readers);
}

INLINE void streamed(const Args* a, int group, int groups, local uchar* scratch) {
    local Rings* rings = (local Rings*)(scratch + (-SHARED_ADDRESS(scratch) & 1023));
    // The shuffle tells the assembler that a warp's lanes agree.
    const int warp = integer_from_lane(WARP, 0);
    start_gates(rings->x_gates, X_PLACES, warp, X_ARRIVALS, JOB_PAIRS);
    start_gates(rings->weight_gates, WEIGHT_PLACES, WARPS - 1 - warp, WEIGHT_WARPS, JOB_PAIRS);
    start_gates(rings->ticket_gates, TICKET_PLACES, WARPS - 1 - warp, 1, WARPS - 1);
    start_gates(&rings->spare_gates, 1, warp, 1, JOB_PAIRS);
    show_writes_to_tensor_cores();
    barrier(CLK_LOCAL_MEM_FENCE);
    if (warp < 4) {
        SHED_REGISTERS(FETCH_REGISTERS);
        if (warp == 0)
            find_jobs(a, group, groups, rings);
        else if (warp <= X_WARPS)
            fetch_x(a, rings, warp - 1);
        else
            fetch_weights(a, rings, warp - 1 - X_WARPS);
    } else {
        CLAIM_REGISTERS(TEAM_REGISTERS);
        multiply_jobs(a, rings, warp - 4);
    }
}
