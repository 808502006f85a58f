// Transposes a block of TURNED_TYPE into local memory, in squares of SIDE × SIDE values.

typedef STORED(TURNED_TYPE) Stored;
typedef JOIN(STORED(TURNED_TYPE), SIDE) __attribute__((aligned(1))) Side;

// Each round interleaves pairs of sides, which is one instruction for each half.
INLINE void turn_square(local Stored* to, global const Stored* from, long step) {
    Side sides[SIDE];
    UNROLL for (int i = 0; i < SIDE; ++i) sides[i] = *(global const Side*)(from + i * step);
    UNROLL for (int round = 1; round < SIDE; round *= 2) {
        JOIN(STORED(TURNED_TYPE), TWICE_SIDE) pairs[SIDE / 2];
        UNROLL for (int i = 0; i < SIDE / 2; ++i) pairs[i].even = sides[i], pairs[i].odd = sides[SIDE / 2 + i];
        UNROLL for (int i = 0; i < SIDE / 2; ++i) sides[2 * i] = pairs[i].lo, sides[2 * i + 1] = pairs[i].hi;
    }
    UNROLL for (int i = 0; i < SIDE; ++i) *(local Side*)(to + i * TILE_PITCH) = sides[i];
}

// `from` has `width` lines of `height` values, which lie `step` apart.
INLINE void turn(local Stored* to, global const Stored* from, long step, int width, int height) {
    const int whole_width = width / SIDE * SIDE, whole_height = height / SIDE * SIDE;
    for (int column = 0; column < whole_width; column += SIDE)
        for (int row = 0; row < whole_height; row += SIDE) {
            // The lines are too short for the hardware to foresee. Later ones are fetched in the order of memory.
            const uint at = row * SIDE;
            global const Stored* later = from + (column + 2 * SIDE + at / TILE_ROWS) * step + at % TILE_ROWS;
            PREFETCH_BYTES((global const uchar*)later, SIDE * SIDE * sizeof(Stored));
            turn_square(to + row * TILE_PITCH + column, from + column * step + row, step);
        }
    for (int column = 0; column < width; ++column)
        for (int row = column < whole_width ? whole_height : 0; row < height; ++row)
            to[row * TILE_PITCH + column] = from[column * step + row];
}
