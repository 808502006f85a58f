// Pads or rolls x into the dense y. An item moves STEPS vectors of one row.
#include "lib/lanes.cl"
#include "lib/shifted.cl"

// A CPU's item walks on, while a GPU's leaves the neighbouring vectors to its neighbours.
#define COLUMN(k) ((GROUP_SIZE == 1 ? slot * STEPS + (k) : slot + (k) * (Index)a->slots) * LANES)

INLINE void shift(const Args* a, int group, int groups, local uchar* scratch) {
    FOR_EACH_ITEM(item) {
        const Index row = item / a->slots, slot = item % a->slots;
        Index rest = row;
        long start = 0;
        bool inside = true;
        OUTER_AXES

        Real values[STEPS];
        UNROLL for (int k = 0; k < STEPS; ++k) {
            const Position source = source_of(min(COLUMN(k), (Index)a->size0 - LANES), a->before0, a->extent0);
            values[k] = FILLER;
            if (MODE != CONSTANT || (inside && source >= 0))
                values[k] = VECTOR(X_TYPE, a->x, start + source * (long)a->stride0);
        }
        UNROLL for (int k = 0; k < STEPS; ++k)
            if (COLUMN(k) < a->size0) STORE(Y_TYPE, LANES, a->y, row * a->size0 + COLUMN(k), values[k]);
    }
}
