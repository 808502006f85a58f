// A product for up to TOKENS tokens on Hopper, as a link. Each warp decodes a pair of bands to 16 bits in its
// registers, and each team of four multiplies those by all tokens with wgmma, which reads the woven x from local
// memory. The host defines SUM_OPERANDS and WGMMA_TEXT, which list the accumulators.
//
// A job is the pairs of ROW_TEAMS teams, and one of `splits` runs of their columns. The other teams of the group take
// the same pairs, and each a share of that run. So a small weight occupies all compute units and all their warps, and
// few sums leave a group. With LEAVES_PARTS those go to finish.cl, and otherwise the group stores the results.
#pragma own joined share_of multiply_step multiply_share keep_sums sum_of_shares store_job run_job multiply
#define COLUMNS a->columns
#define TILES CEIL_DIV((uint)COLUMNS, 128)
#include "nvidia/dozens/shared.cl"
#include "nvidia/dozens/weights.cl"
#include "nvidia/dozens/tokens.cl"
#include "nvidia/halves.cl"

// Keeps the compiler from moving the sums while the tensor cores own them.
#define PIN_SUMS() asm volatile("" : SUM_OPERANDS::"memory")
// Floats take many registers, so each step reads only its own.
#define STEPS_A_READ (QUANT_BITS ? 2 : 1)
// Whether a warp decodes a step while the tensor cores work on its last. Floats would be loaded straight into registers
// that those may still be reading.
#define OVERLAP (QUANT_BITS ? 1 : 0)
// The same from one turn of the loop to the next. The assembler then reserves 16 registers in the whole persistent
// kernel, and with three such kinds of link it makes every wgmma wait for the last. But with more tokens, a loop whose
// wgmmas overlap would spill there.
#define OVERLAP_TURNS (TOKENS > 64 ? OVERLAP : 0)
// The first tile of a share, which is counted through all splits.
#define FIRST_TILE(share) \
    min((share) * CEIL_DIV(TILES, STRIPE_TILES) / (SHARES * (uint)a->splits) * STRIPE_TILES, TILES)

// The compiler would otherwise work on both halves of a descriptor, and outside the registers that a warp shares.
INLINE ulong joined(uint low, uint high) {
    ulong both;
    asm("mov.b64 %0, {%1, %2};" : "=l"(both) : "r"(low), "r"(high));
    return both;
}

INLINE Share share_of(const Args* a, uint split) {
    // The shuffle tells the assembler that a warp's lanes agree.
    const uint warp = integer_from_lane(WARP, 0), number = warp / JOB_PAIRS;
    if (number >= SHARES) return (Share){warp, LANE, 0, 0, 0};
    return (Share){warp, LANE, number, FIRST_TILE(split * SHARES + number), FIRST_TILE(split * SHARES + number + 1)};
}

// Decodes one half of a tile and hands it to the tensor cores. `x` describes that step of x.
INLINE void multiply_step(const Cells* cells, int part, uint2 x, float* sums) {
    uint4 fragments[4];
    UNROLL for (int k = 0; k < 4; ++k) {
        uint4 w = decode_fragment(cells, 4 * part + k);
        // Decoding must be over before the tensor cores start on any of a step.
        asm volatile("" : "+r"(w.x), "+r"(w.y), "+r"(w.z), "+r"(w.w));
        fragments[k] = w;
    }
    begin_wgmmas();
    UNROLL for (int k = 0; k < 4; ++k) {
        const uint4 w = fragments[k];
        asm volatile("//90a " WGMMA_TEXT
                     : SUM_OPERANDS
                     : "r"(w.x), "r"(w.y), "r"(w.z), "r"(w.w), "l"(joined(x.x + 2 * k, x.y)));
    }
    commit_wgmmas();
}

INLINE void multiply_share(const Args* a, local Shared* shared, const Share* share, bool has_mixed_bands, float* sums) {
    const uint2 ring = as_uint2(swizzled_rows(X_OF(0)));
    Turn turn = {0, 0};
    uint stage = 0, last_slot = 0;
    PIN_SUMS();
#pragma unroll 1
    for (uint tile = share->begin; tile < share->end; tile += STAGE_TILES) {
        AWAIT_COPIES(STAGES - 1);
        join_warp();
        Cells cells;
        UNROLL for (int step = 0, in_slot = 0; step < 2 * STAGE_TILES; ++step, in_slot = step % SLOT_STEPS) {
            if (step == 2 && tile + 1 == share->end) {
                // Without this wait, the assembler would put one after every wgmma.
                AWAIT_WGMMAS(0);
                break;
            }
            const uint slot_step = 2 * tile + step - in_slot;
            if (step % STEPS_A_READ == 0) read_cells(&cells, shared, share, stage, step / 2);
            if (in_slot == 0) {
                await_phase(FULL_OF(turn.slot), turn.parity);
#if X_PEAKS
                if (has_mixed_bands) level_slot(a, shared, share, turn.slot, slot_step);
#endif
            }
            const uint x_at = turn.slot * (SLOT_BYTES / 16) + in_slot * (STEP_BYTES / 16);
            multiply_step(&cells, step % 2, ring + (uint2)(x_at, 0), sums);
            if (step < 2 * STAGE_TILES - 1)
                AWAIT_WGMMAS(OVERLAP);
            else
                AWAIT_WGMMAS(OVERLAP_TURNS);
            if (step == 2 * STAGE_TILES - STEPS_A_READ) {
                join_warp();
                fill_stage(a, shared, share, stage, tile + STAGES * STAGE_TILES);
            }
            if (OVERLAP && in_slot == 0 && slot_step > 2 * share->begin)
                leave_slot(a, shared, share, last_slot, slot_step + (SLOTS - 1) * SLOT_STEPS);
            if (in_slot < SLOT_STEPS - 1) continue;
            if (!OVERLAP) leave_slot(a, shared, share, turn.slot, slot_step + SLOTS * SLOT_STEPS);
            last_slot = turn.slot;
            move_on(&turn);
        }
        stage = stage + 1 == STAGES ? 0 : stage + 1;
    }
    AWAIT_WGMMAS(0);
    PIN_SUMS();
}

// sums[4e + 2b + i] is band b's, for token 8e + 2 * (LANE % 4) + i.
INLINE void keep_sums(local Shared* shared, uint warp, const float* sums) {
    if (warp >= SHARES * JOB_PAIRS) return;
    local float* first = (local float*)&shared->room.sums[warp / JOB_PAIRS][LANE % 4 * 2][warp % JOB_PAIRS * 4];
    UNROLL for (int i = 0; i < TOKENS / 2; ++i)
        first[(i / 4 * 8 + i % 2) * (16 * JOB_PAIRS + 4) + i / 2 % 2 * 8 + LANE / 4] = sums[i];
}

INLINE float4 sum_of_shares(local const Shared* shared, uint token, uint at) {
    float4 sum = shared->room.sums[0][token][at / 4];
    UNROLL for (int share = 1; share < SHARES; ++share) sum += shared->room.sums[share][token][at / 4];
    return X_PEAKS ? sum * shared->units[token] : sum;
}

// An item has the same four places of every few tokens.
#define FOURS (JOB_PAIRS * (LEAVES_PARTS ? 16 : PAIR_ROWS) / 4)
#define TOKEN_STRIDE (GROUP_SIZE / FOURS)
#define FOR_EACH_TOKEN                                                                                     \
    UNROLL for (int i = 0, token = (uint)ITEM / FOURS; i < CEIL_DIV(TOKENS, TOKEN_STRIDE); ++i, token += TOKEN_STRIDE)

INLINE void store_job(const Args* a, local const Shared* shared, uint first_pair, uint split) {
    const uint place = (uint)ITEM % FOURS * 4;
    const int tokens = ITEM < FOURS * TOKEN_STRIDE ? a->tokens : 0;
#if LEAVES_PARTS
    const uint row_sums = 16 * a->pairs, at = 16 * first_pair + place, splits = a->splits;
    global float4* parts = (global float4*)a->parts + (split * row_sums + at) / 4;
    FOR_EACH_TOKEN
        if (token < tokens && at < row_sums) parts[token * splits * row_sums / 4] = sum_of_shares(shared, token, place);
#else
    const Four four = four_at(a, first_pair * PAIR_ROWS + place);
    // The epilogue's loads come before any store, since the compiler must assume that a store could change them.
    float4 y[CEIL_DIV(TOKENS, TOKEN_STRIDE)];
    FOR_EACH_TOKEN {
        const int present = min(token, a->tokens - 1);
        const float4 first = sum_of_shares(shared, present, SUMS_AT(place));
        y[i] = four_results(&four, present, first, PAIRED ? sum_of_shares(shared, present, SUMS_AT(place) + 8) : first);
    }
    FOR_EACH_TOKEN store_four(a, &four, token, y[i], token < tokens);
#endif
}

INLINE void run_job(const Args* a, local Shared* shared, uint job, bool is_first) {
    const uint first_pair = job / (uint)a->splits * JOB_PAIRS, split = job % (uint)a->splits;
    Share share = share_of(a, split);
    const Pair pair = locate_pair(a, first_pair + share.warp % JOB_PAIRS);
    UNROLL for (int band = 0; band < 2; ++band) share.sources[band] = source_of(a, &pair, band, share.lane);
    const bool leads_share = share.lane == 0 && share.warp % JOB_PAIRS == 0 && share.begin < share.end;
    // Its fence would wait for the copies.
    if (leads_share) start_ring(shared, &share);
    join_warp();
    // Asking for more before the wait would hold up the link before, whose stores queue behind those loads.
    fill_stage(a, shared, &share, 0, share.begin);
#if CODEBOOK_BYTES
    for (int i = ITEM; is_first && i < CODEBOOK_BYTES / 16; i += GROUP_SIZE)
        shared->codebook[i] = ((global const uint4*)pair.codebook)[i];
#endif
    const uint2 tiles = (uint2)(FIRST_TILE(split * SHARES), FIRST_TILE((split + 1) * SHARES));
    if (is_first) AWAIT_INPUTS();

    if (leads_share) fill_ring(a, shared, &share);
    join_warp();
    UNROLL for (int stage = 1; stage < STAGES; ++stage)
        fill_stage(a, shared, &share, stage, share.begin + stage * STAGE_TILES);
#if X_PEAKS
    const bool has_mixed_bands = survey_peaks(a, shared, &share, tiles.x, tiles.y);
#else
    const bool has_mixed_bands = false;
    barrier(CLK_LOCAL_MEM_FENCE);
#endif

    float sums[TOKENS / 2] = {0};
    multiply_share(a, shared, &share, has_mixed_bands, sums);
    barrier(CLK_LOCAL_MEM_FENCE);
    if (leads_share) end_ring(shared, &share);
    keep_sums(shared, share.warp, sums);
    barrier(CLK_LOCAL_MEM_FENCE);
    store_job(a, shared, first_pair, split);
}

INLINE void multiply(const Args* a, int group, int groups, local uchar* scratch) {
    // The swizzle of wgmma goes by the bits of an address.
    local Shared* shared = (local Shared*)(scratch + -SHARED_ADDRESS(scratch) % 1024);
#if TAKES_TURNS
    // A link has no more groups than there are compute units.
#pragma unroll 1
    for (int job = group; job < a->jobs; job += groups) {
        run_job(a, shared, job, job == group);
        barrier(CLK_LOCAL_MEM_FENCE);
    }
#else
    run_job(a, shared, group, true);
#endif
}
