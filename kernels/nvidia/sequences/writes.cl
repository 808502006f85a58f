// A step's writes to the caches. Sequences may share pages, so any of them may read a row that another writes. No group
// waits for another: a warp that is to read a new row first writes it itself, and all who do so write the same bits.
#pragma own Writes Fresh slot_for note_indices tabulate_writes writer_of next_fresh write_row make_writes
#include "lib/index.cl"

// A hash table of the rows. A slot has 0, or 1 plus the last sequence that writes its row.
#define SLOTS (1 << SLOT_BITS)
typedef struct {
    int rows[SLOTS / 4], slots[SLOTS];
    int4 has_bad_index;
} Writes;

// One of a warp's keys that lies in a new row.
typedef struct {
    int key, writer;
} Fresh;

INLINE uint slot_for(int row) { return (uint)row * 2654435761u >> (32 - SLOT_BITS); }

INLINE void note_indices(const Args* a, local Writes* writes) {
    for (int slot = ITEM; slot < SLOTS; slot += GROUP_SIZE) writes->slots[slot] = 0;
    if (ITEM == 0) writes->has_bad_index.x = false;
    for (int sequence = ITEM; sequence < a->sequences; sequence += GROUP_SIZE) {
        const long index = LOAD(INDICES_TYPE, 1, a->indices, INDICES_AT(sequence));
        writes->rows[sequence] = index >= 0 && index < a->table_rows ? (int)index : -1;
    }
}

INLINE void tabulate_writes(const Args* a, local Writes* writes) {
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int sequence = ITEM; sequence < a->sequences; sequence += GROUP_SIZE) {
        const int row = writes->rows[sequence];
        if (row < 0) writes->has_bad_index.x = true;
        uint slot = slot_for(row);
        for (int held; (held = atomic_cmpxchg(writes->slots + slot, 0, sequence + 1)) != 0; slot = (slot + 1) % SLOTS)
            if (writes->rows[held - 1] == row) break;
        atomic_max(writes->slots + slot, sequence + 1);
    }
    barrier(CLK_LOCAL_MEM_FENCE);
}

// -1 if there is none.
INLINE int writer_of(local const Writes* writes, int row) {
    uint slot = slot_for(row);
    while (writes->slots[slot] != 0 && writes->rows[writes->slots[slot] - 1] != row) slot = (slot + 1) % SLOTS;
    return writes->slots[slot] - 1;
}

// The first from `least` on. If there is none, it has no writer.
INLINE Fresh next_fresh(const Args* a, const Stint* stint, local const Writes* writes, int least) {
    const int skipped = max(least - FIRST_OF_WARP(stint), 0) / ROUND_KEYS * ROUND_KEYS;
#pragma unroll 1
    for (int first = FIRST_OF_WARP(stint) + skipped; max(first, least) < stint->end; first += 32 * TEAM_WARPS) {
        const int key = first + LANE / WARP_KEYS * ROUND_KEYS + LANE % WARP_KEYS;
        const int writer = key >= least && key < stint->end ? writer_of(writes, row_at(a, stint, key)) : -1;
        const uint found = lanes_where(writer >= 0);
        if (found != 0)
            return (Fresh){integer_from_lane(key, lowest_bit(found)), integer_from_lane(writer, lowest_bit(found))};
    }
    return (Fresh){stint->end, -1};
}

INLINE void write_row(const Args* a, const Stint* stint, local const Writes* writes, int writer) {
    const bool may_write = !HAS_FAULT() && !writes->has_bad_index.x;
    const long start = ((long)writer * KEY_HEADS + KEY_HEAD(stint)) * KEY_WIDTH;
    const Head value = load_head(a->new_v, start), key = worked_head(a, load_head(a->new_k, start), GAIN_OF(k), writer);
#if NORMED_VALUES
    const float factor = norm_factor(a, &value);
#else
    const float factor = 1;
#endif
    const int row = writes->rows[writer];
    FOR_EACH_PAIR if (may_write && pair < KEY_WIDTH / 2) {
        STORE_PAIR((global ushort*)KEY_IN(stint, row), key.pairs[i]);
        STORE_PAIR((global ushort*)VALUE_IN(stint, row), value.pairs[i] * factor);
    }
}

// Writes the rows that the warp reads, of which `fresh` is the first. The last warp of a sequence's first stint also
// sees to the sequence's own row, which nobody need read.
INLINE void make_writes(const Args* a, const Stint* stint, local const Writes* writes, Fresh fresh) {
    const int own = stint->sequence;
    bool owes_own = stint->is_first && OWN_WARP == TEAM_WARPS - 1 && stint->first_column == 0 &&
                    stint->first_head % (HEADS / KEY_HEADS) == 0;
    if (owes_own && writes->has_bad_index.x) checked_index(a, own);
    owes_own = owes_own && writer_of(writes, writes->rows[own]) == own;
#pragma unroll 1
    while (fresh.writer >= 0 || owes_own) {
        const int writer = fresh.writer >= 0 ? fresh.writer : own;
        write_row(a, stint, writes, writer);
        owes_own = owes_own && writer != own;
        fresh = next_fresh(a, stint, writes, fresh.key + 1);
    }
    join_warp();
}
