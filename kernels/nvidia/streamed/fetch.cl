// The four warps of streamed.cl that do not multiply. One finds jobs, one fetches x, and two fetch weights. Each runs
// ahead as far as its ring allows, also into the next job.

#define RUNS CEIL_DIV((uint)a->pairs, JOB_PAIRS)
#define WEIGHT_WARPS 2

#if ROUTED
#define TOKEN_TILES (*(global const int*)a->tile_count)
#else
#define TOKEN_TILES CEIL_DIV((int)a->tokens, TOKENS)
#endif

// Neighbouring jobs share their weights, so that all but the first find them in L2. With experts, they share x.
INLINE Job locate_job(const Args* a, uint number) {
    const uint square = number / SPLITS;
#if ROUTED
    const int4 tile = ((global const int4*)a->tiles)[square / RUNS];
    return (Job){number, tile.x, tile.y, tile.z, square % RUNS * JOB_PAIRS};
#else
    const int first = square % TOKEN_TILES * TOKENS;
    return (Job){number, 0, first, min(TOKENS, (int)a->tokens - first), square / TOKEN_TILES * JOB_PAIRS};
#endif
}

INLINE void write_ticket(const Args* a, local Ticket* ticket, Job job) {
    UNROLL for (int first = 0; first < TOKENS; first += 32) {
        const int i = min(first + LANE, TOKENS - 1), place = job.first_token + min(i, job.tokens - 1);
#if ROUTED
        const int2 route = ((global const int2*)a->routes)[place];
        const uint result = route.x, source = route.y;
        ticket->sources[i] = 128u * source + source % 8 * 16;
#else
        const uint result = place, source = place;
#endif
        ticket->results[i] = (int2)(i < job.tokens ? (int)result : -1, ((global const int*)a->scales)[source]);
    }
    if (LANE == 0) ticket->job = job;
}

// Each job is followed by one request, so the counter ends as zero.
INLINE int request_job(const Args* a, int jobs) {
    int before;
    asm volatile("atom.relaxed.gpu.global.inc.u32 %0, [%1], %2;" : "=r"(before) : "l"(a->requests), "r"(jobs - 1));
    return before;
}

// A group's first job has its own number, and the others go to whoever asks first.
INLINE void find_jobs(const Args* a, int group, int groups, local Rings* rings) {
    const int jobs = TOKEN_TILES * RUNS * SPLITS;
    Turn turn = FIRST_WRITE;
#pragma unroll 1
    for (int number = group; number < jobs;) {
        write_ticket(a, &rings->tickets[turn.place], locate_job(a, number));
        arrive_as_warp(FULL(ticket, turn.place));
        move_on(&turn, TICKET_PLACES);
        await_phase(EMPTY(ticket, turn.place), turn.parity);
        number = groups + integer_from_lane(LANE == 0 ? request_job(a, jobs) : 0, 0);
    }
    if (LANE == 0) rings->tickets[turn.place].job.tokens = 0, arrive(FULL(ticket, turn.place));
}

#if ROUTED
#define X_ARRIVALS 32

// Eight neighbours fetch two tokens' pieces, and move them from the swizzle of a row to that of a place.
INLINE void fetch_x_tile(const Args* a, local const Ticket* ticket, Job job, int tile, uint to, uint full) {
    const long step_bytes = 128L * a->capacity;
    global const uchar* from = a->packed + 2 * tile * step_bytes;
    to += LANE / 8 * 256 + (LANE % 8 ^ LANE / 8 * 2) * 16;
#pragma unroll 1
    for (int first = 0; first < job.tokens; first += 8, to += 8 * 128) {
        const uint2 sources = *(local const uint2*)(ticket->sources + first + LANE / 8 * 2) ^ LANE % 8 * 16;
        UNROLL for (int step = 0; step < 2; ++step) {
            copy_async(to + step * TOKENS * 128, from + step * step_bytes + sources.x, true);
            copy_async((to ^ (128 + 16)) + step * TOKENS * 128, from + step * step_bytes + sources.y, true);
        }
    }
    arrive_after_copies(full);
}
#else
#define X_ARRIVALS 1

INLINE void fetch_x_tile(const Args* a, local const Ticket* ticket, Job job, int tile, uint to, uint full) {
    if (LANE != 0) return;
    arrive_and_expect(full, 256 * job.tokens);
    UNROLL for (int step = 0; step < 2; ++step)
        copy_in_bulk(to + step * TOKENS * 128, a->packed + 128 * ((2L * tile + step) * a->capacity + job.first_token),
                     128 * job.tokens, full);
}
#endif

INLINE void fetch_x(const Args* a, local Rings* rings) {
    Turn of_ticket = FIRST_READ, turn = FIRST_WRITE;
    for (Job job; (job = await_job(rings, of_ticket)).tokens > 0; leave_job(rings, &of_ticket)) {
#pragma unroll 1
        for (int tile = FIRST_TILE(job); tile < END_TILE(job); ++tile, move_on(&turn, X_PLACES)) {
            await_phase(EMPTY(x, turn.place), turn.parity);
            fetch_x_tile(a, &rings->tickets[of_ticket.place], job, tile, SHARED_ADDRESS(rings->x[turn.place]),
                         FULL(x, turn.place));
            join_warp();
        }
    }
    commit_copies();
    AWAIT_COPIES(0);
}

// A lane copies the stages of one slab.
INLINE void fetch_weights(const Args* a, local Rings* rings, int warp) {
    const int lanes = SLABS / WEIGHT_WARPS, slab = warp * lanes + LANE;
    Turn of_ticket = FIRST_READ, turn = FIRST_WRITE;
    for (Job job; (job = await_job(rings, of_ticket)).tokens > 0;) {
        leave_job(rings, &of_ticket);
        Pair pair = locate_pair(a, job.first_pair + slab / 2);
        move_to_expert(a, &pair, job.expert);
        const uint row = slab % 2 ? readable_row(&pair, 1, 0) : readable_row(&pair, 0, 0);
        global const uchar* from = (slab % 2 ? pair.matrix[1] : pair.matrix[0]) + row / TILE_ROWS * SLAB_BYTES(COLUMNS);
#pragma unroll 1
        for (int tile = FIRST_TILE(job); tile < END_TILE(job); tile += STAGE_TILES, move_on(&turn, WEIGHT_PLACES)) {
            const int at = (uint)tile / STAGE_TILES * STAGE_BYTES;
            const int bytes = TILES % STAGE_TILES == 0 ? STAGE_BYTES : min(STAGE_BYTES, (int)SLAB_BYTES(COLUMNS) - at);
            const uint to = SHARED_ADDRESS(rings->weights[turn.place]) + slab * STAGE_BYTES;
            await_phase(EMPTY(weight, turn.place), turn.parity);
            if (LANE == 0) arrive_and_expect(FULL(weight, turn.place), lanes * bytes);
            join_warp();
            if (LANE < lanes) copy_in_bulk(to, from + at, bytes, FULL(weight, turn.place));
            join_warp();
        }
    }
}
