// Each share of the columns has a ring of SLOTS places for the woven x, which bulk copies fill. The last warp to leave
// a slot fills it again, so no warp waits for another.
#pragma own Turn move_on fill_slot start_ring fill_ring end_ring leave_slot
#pragma own is_true_in_any_item survey_peaks level_slot

#define X_OF(slot) (SHARED_ADDRESS(shared->room.rings.x) + (share->number * SLOTS + (slot)) * SLOT_BYTES)
#define FULL_OF(slot) (SHARED_ADDRESS(shared->slots) + (share->number * SLOTS + (slot)) * (uint)sizeof(Slot))

// A place in the ring, and whether it has been passed an odd number of times.
typedef struct {
    uint slot, parity;
} Turn;

INLINE void move_on(Turn* turn) {
    if (++turn->slot == SLOTS) turn->slot = 0, turn->parity ^= 1;
}

INLINE void fill_slot(const Args* a, local Shared* shared, const Share* share, uint slot, uint step) {
    if (step >= 2 * share->end) return;
    const uint bytes = SLOT_STEPS > 2 ? min(2 * share->end - step, (uint)SLOT_STEPS) * STEP_BYTES : SLOT_BYTES;
    arrive_and_expect(FULL_OF(slot), bytes);
    copy_in_bulk(X_OF(slot), a->x_halves + step * STEP_BYTES, bytes, FULL_OF(slot));
}

// These three are for one item of the share.
INLINE void start_ring(local Shared* shared, const Share* share) {
    UNROLL for (int slot = 0; slot < SLOTS; ++slot)
        start_barrier(FULL_OF(slot), 1), shared->slots[share->number][slot].leavers = 0;
    show_writes_to_tensor_cores();
}

INLINE void fill_ring(const Args* a, local Shared* shared, const Share* share) {
    // In a persistent kernel, ordinary stores have just written x.
    asm volatile("fence.proxy.async.global;" ::: "memory");
    UNROLL for (int slot = 0; slot < SLOTS; ++slot)
        fill_slot(a, shared, share, slot, 2 * share->begin + slot * SLOT_STEPS);
}

// The next link of a persistent kernel uses the barriers' memory.
INLINE void end_ring(local Shared* shared, const Share* share) {
    UNROLL for (int slot = 0; slot < SLOTS; ++slot) end_barrier(FULL_OF(slot));
}

// The warp has done with a slot, whose next contents begin at `step`.
INLINE void leave_slot(const Args* a, local Shared* shared, const Share* share, uint slot, uint step) {
    if (share->lane == 0) {
        uint before;
        asm volatile("atom.relaxed.cta.shared.inc.u32 %0, [%1], %2;"
                     : "=r"(before)
                     : "r"(FULL_OF(slot) + 8), "n"(JOB_PAIRS - 1)
                     : "memory");
        if (before == JOB_PAIRS - 1) fill_slot(a, shared, share, slot, step);
    }
    join_warp();
}

#if X_PEAKS
// Also a barrier.
INLINE bool is_true_in_any_item(bool condition) {
    uint any;
    asm volatile("{ .reg .pred p; setp.ne.u32 p, %1, 0; bar.red.or.pred p, 0, p; selp.u32 %0, 1, 0, p; }"
                 : "=r"(any)
                 : "r"((uint)condition)
                 : "memory");
    // The shuffle tells the assembler that a warp's lanes agree.
    return integer_from_lane(any, 0);
}

#define PEAKS_OF(token) ((global const uint*)a->x_peaks + (token) * TILES)
// The items that survey a token, and how many tiles each asks for at once. They are those of the odd warps, since the
// others may have a ring to fill.
#define SURVEYORS (TOKENS <= 16 ? 16 : TOKENS <= 32 ? 8 : TOKENS <= 64 ? 4 : 2)
#define SURVEY_TILES (32 / SURVEYORS)

// Finds each token's unit for the tiles from `begin` up to `end`, and ends with a barrier. Returns whether any token
// has groups in several bands, which is rare.
INLINE bool survey_peaks(const Args* a, local Shared* shared, const Share* share, uint begin, uint end) {
    const int token = share->warp % 2 ? (share->warp / 2 * 32 + share->lane) / SURVEYORS : TOKENS;
    // A group of zeros suits any band, so `under_least` wraps around for it.
    uint greatest = 0, under_least = 255;
#pragma unroll 1
    for (uint first = begin + share->lane % SURVEYORS; first < end && token < a->tokens; first += 32)
        UNROLL for (int i = 0; i < SURVEY_TILES; ++i) {
            const uint peaks = PEAKS_OF(token)[min(first + i * SURVEYORS, end - 1)];
            UNROLL for (int g = 0; g < 4; ++g) {
                const uint peak = peaks >> 8 * g & 255;
                greatest = max(greatest, peak), under_least = min(under_least, peak - 1);
            }
        }
    UNROLL for (int mask = 1; mask < SURVEYORS; mask *= 2) {
        greatest = max(greatest, (uint)integer_xor(greatest, mask));
        under_least = min(under_least, (uint)integer_xor(under_least, mask));
    }
    const bool is_mixed = band_of_peak(under_least + 1) < band_of_peak(greatest);
    const float scale = f16_scale_for(as_float(greatest << 23));
    if (share->lane % SURVEYORS == 0 && token < TOKENS) {
        shared->units[token] = is_mixed ? inverse_of_power(scale) : unit_of(band_of_peak(greatest));
        shared->scales[token] = is_mixed ? scale : 0;
    }
    return is_true_in_any_item(is_mixed);
}

// Brings the groups of such tokens to one unit. All warps of the share must call it.
INLINE void level_slot(const Args* a, local Shared* shared, const Share* share, uint slot, uint step) {
#pragma unroll 1
    for (uint piece = (uint)ITEM % (32 * JOB_PAIRS); piece < SLOT_BYTES / 16; piece += 32 * JOB_PAIRS) {
        const uint token = piece / 8 % TOKENS;
        const float scale = shared->scales[token];
        const uint tile = (step + piece / 8 / TOKENS) / 2;
        if (scale == 0 || tile >= share->end) continue;
        const uint peaks = PEAKS_OF(token)[tile];
        local uint* pairs = (local uint*)&shared->room.rings.x[share->number][slot][piece];
        UNROLL for (int g = 0; g < 4; ++g) {
            const float2 pair = unpack_f16(pairs[g]) * (unit_of(band_of_peak(peaks >> 8 * g & 255)) * scale);
            pairs[g] = pack_f16(pair.x, pair.y);
        }
    }
    show_writes_to_tensor_cores();
    join_warp();
    asm volatile("bar.sync %0, %1;" ::"r"(1 + share->number), "n"(32 * JOB_PAIRS) : "memory");
}
#endif
