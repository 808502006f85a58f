// With AVX-512, a load for each lane's entry would take most of a product's time. Permutations search the whole table
// instead, a piece each.
//
// CODEBOOK_DIGITS has 16 bits for each entry: the digits of its even values in the low byte, and of its odd ones in the
// high byte. CODEBOOK_INTEGERS has the integer for each of 8 digits, and then for their negatives.

// Sets `found` to one of `count` pieces, each of which is `search` of `piece`. `is_upper` says if a `bit` of the wanted
// piece's number is set. Pieces are merged as a binary counter carries, so few results wait at a time.
#define CHOOSE_PIECE(Vector, found, count, is_upper, search) \
    Vector found, waiting[4];                                \
    UNROLL for (int piece = 0; piece < (count); ++piece) {   \
        found = (search);                                    \
        UNROLL for (int bit = 0; bit < 4; ++bit) {           \
            const int low_bits = (2 << bit) - 1;             \
            if ((piece & low_bits) == low_bits)              \
                found = (is_upper) ? found : waiting[bit];   \
            else if ((piece & low_bits) == low_bits / 2)     \
                waiting[bit] = found;                        \
        }                                                    \
    }
