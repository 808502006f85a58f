// The four warps of streamed.cl that do not multiply. One finds jobs, X_WARPS fetch x, and the rest fetch weights. Each
// runs ahead as far as its ring allows, also into the next job. Their instructions take time from the decoding.

#define RUNS CEIL_DIV((uint)a->pairs, JOB_PAIRS)
#define WEIGHT_WARPS (3 - X_WARPS)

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
#if ROUTED
    UNROLL for (int first = 0; first < TOKENS; first += 32) {
        const int i = min(first + LANE, TOKENS - 1);
        const int2 route = ((global const int2*)a->routes)[job.first_token + min(i, job.tokens - 1)];
        ticket->choices[i] = route.x, ticket->sources[i] = route.y;
    }
#endif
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
#define X_ARRIVALS (32 * X_WARPS)

// Eight neighbours fetch the pieces of two tokens, and swizzle them by their places. The warps take eights in turns.
INLINE void fetch_x_tile(const Args* a, local const Ticket* ticket, Job job, int tile, int warp, uint to, uint full) {
    const int own = 8 * warp + LANE / 8 * 2;
    if (tile == FIRST_TILE(job))
        for (int i = 32 * warp + LANE; i < job.tokens; i += 32 * X_WARPS)
            copy_word_async(SHARED_ADDRESS(ticket->scales + i), (global float*)a->scales + ticket->sources[i], true);
    global const uchar* from = a->packed + 256 * tile + LANE % 8 * 16;
    const uint even = to + own * 128 + (LANE % 8 ^ own % 8) * 16, odd = even ^ (128 + 16);
    UNROLL for (int first = 0; first < TOKENS; first += 8 * X_WARPS) {
        if (first + 8 * warp >= job.tokens) break;
        const uint2 sources = *(local const uint2*)(ticket->sources + first + own);
        UNROLL for (int i = 0; i < 2; ++i)
            UNROLL for (int step = 0; step < 2; ++step)
                copy_async((i ? odd : even) + (step * TOKENS + first) * 128,
                           from + (i ? sources.y : sources.x) * (256ul * TILES) + 128 * step, true);
    }
    arrive_after_copies(full);
}
#else
#define X_ARRIVALS 1

INLINE void fetch_x_tile(const Args* a, local const Ticket* ticket, Job job, int tile, int warp, uint to, uint full) {
    if (!is_elected()) return;
    const uint scale_bytes = tile == FIRST_TILE(job) ? CEIL_DIV(job.tokens, 4) * 16 : 0;
    arrive_and_expect(full, 256 * job.tokens + scale_bytes);
    UNROLL for (int step = 0; step < 2; ++step)
        copy_in_bulk(to + step * TOKENS * 128, a->packed + 128 * ((2L * tile + step) * a->capacity + job.first_token),
                     128 * job.tokens, full);
    if (scale_bytes > 0)
        copy_in_bulk(SHARED_ADDRESS(ticket->scales), a->scales + 4 * job.first_token, scale_bytes, full);
}
#endif

INLINE void fetch_x(const Args* a, local Rings* rings, int warp) {
    Turn of_ticket = FIRST_READ, turn = FIRST_WRITE;
    for (Job job; (job = await_job(rings, of_ticket)).tokens > 0; leave_job(rings, &of_ticket)) {
#pragma unroll 1
        for (int tile = FIRST_TILE(job); tile < END_TILE(job); ++tile, move_on(&turn, X_PLACES)) {
            await_phase(EMPTY(x, turn.place), turn.parity);
            fetch_x_tile(a, &rings->tickets[of_ticket.place], job, tile, warp, SHARED_ADDRESS(rings->x[turn.place]),
                         FULL(x, turn.place));
            join_warp();
        }
    }
    commit_copies();
    AWAIT_COPIES(0);
}

INLINE global const uchar* slab_at(const Args* a, Job job, int number, int band) {
    Pair pair = locate_pair(a, job.first_pair + number);
    move_to_expert(a, &pair, job.expert);
    const uint row = band ? readable_row(&pair, 1, 0) : readable_row(&pair, 0, 0);
    return (band ? pair.matrix[1] : pair.matrix[0]) + row / TILE_ROWS * SLAB_BYTES(COLUMNS);
}

// Each lane knows one slab. Usually each band's follow one another, and one lane can start all copies more cheaply.
INLINE void fetch_weights(const Args* a, local Rings* rings, int warp) {
    const int pairs = JOB_PAIRS / WEIGHT_WARPS, first = warp * pairs;
    const long pair_bytes = (PAIRED ? 1 : 2) * SLAB_BYTES(COLUMNS);
    Turn of_ticket = FIRST_READ, turn = FIRST_WRITE;
    for (Job job; (job = await_job(rings, of_ticket)).tokens > 0;) {
        leave_job(rings, &of_ticket);
        job.expert = integer_from_lane(job.expert, 0), job.first_pair = integer_from_lane(job.first_pair, 0);
        global const uchar* own = slab_at(a, job, first + LANE / 2, LANE % 2);
        global const uchar *upper = slab_at(a, job, first, 0), *lower = slab_at(a, job, first, 1);
        const bool is_out_of_line = LANE < 2 * pairs && own != (LANE % 2 ? lower : upper) + LANE / 2 * pair_bytes;
        const bool lie_in_line = !is_true_in_any_lane(is_out_of_line);
#pragma unroll 1
        for (int tile = FIRST_TILE(job); tile < END_TILE(job); tile += STAGE_TILES, move_on(&turn, WEIGHT_PLACES)) {
            const int at = (uint)tile / STAGE_TILES * STAGE_BYTES;
            const int bytes = TILES % STAGE_TILES == 0 ? STAGE_BYTES : min(STAGE_BYTES, (int)SLAB_BYTES(COLUMNS) - at);
            const uint to = SHARED_ADDRESS(rings->weights[turn.place][2 * first]), full = FULL(weight, turn.place);
            await_phase(EMPTY(weight, turn.place), turn.parity);
            if (is_elected()) {
                arrive_and_expect(full, 2 * pairs * bytes);
                if (lie_in_line)
                    UNROLL for (int i = 0; i < 2 * pairs; ++i)
                        copy_in_bulk(to + i * STAGE_BYTES, (i % 2 ? lower : upper) + at + i / 2 * pair_bytes, bytes,
                                     full);
            }
            join_warp();
            if (!lie_in_line && LANE < 2 * pairs) copy_in_bulk(to + LANE * STAGE_BYTES, own + at, bytes, full);
            join_warp();
        }
    }
}
