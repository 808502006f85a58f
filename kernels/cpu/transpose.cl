// Turns a square of vectors, in registers.

INLINE void transpose(Real square[LANES]) {
    UNROLL for (int round = 1; round < LANES; round *= 2) {
        Real next[LANES];
        UNROLL for (int i = 0; i < LANES / 2; ++i) {
            next[i] = (Real)(square[2 * i].even, square[2 * i + 1].even);
            next[LANES / 2 + i] = (Real)(square[2 * i].odd, square[2 * i + 1].odd);
        }
        UNROLL for (int i = 0; i < LANES; ++i) square[i] = next[i];
    }
}
