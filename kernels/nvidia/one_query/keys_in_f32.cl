// The loop of attend.cl in f32. SLICE_PIECES neighbouring lanes take KEYS_AT_ONCE keys at a time, a piece each. A team
// is one warp. One round of keys under way is enough: prefetching more to L2 slows it, and a ring in local memory gains
// nothing.
#pragma own Rows unpack load_rows attend_to
#define KEY_SLOTS (GROUP_SIZE / SLICE_PIECES)
#define FOR_EACH_HEAD UNROLL for (int h = 0; h < GROUP_HEADS; ++h)
#define FOR_EACH_KEY \
    UNROLL for (int i = 0, key = first + ITEM / SLICE_PIECES; i < KEYS_AT_ONCE; ++i, key += KEY_SLOTS)
#define FOR_EACH_COLUMN UNROLL for (int c = 0; c < 8; ++c)

typedef struct {
    Piece key[KEYS_AT_ONCE], value[KEYS_AT_ONCE];
    Places places;
} Rows;

#define PAIR_OF_f16(word) unpack_f16(word)
#define PAIR_OF_bf16(word) as_float2((uint2)((word) << 16, (word) & 0xffff0000u))

INLINE void unpack(float* values, const Piece* piece) {
    UNROLL for (int v = 0; v < PIECE_VECTORS; ++v) {
        const uint4 vector = piece->vectors[v];
        const uint words[4] = {vector.x, vector.y, vector.z, vector.w};
        UNROLL for (int i = 0; i < 4; ++i) {
#if PIECE_VECTORS == 2
            values[4 * v + i] = as_float(words[i]);
#else
            const float2 pair = JOIN(PAIR_OF_, K_TYPE)(words[i]);
            values[2 * i] = pair.x, values[2 * i + 1] = pair.y;
#endif
        }
    }
}

INLINE void load_rows(Rows* rows, const Args* a, const Share* share) {
    UNROLL for (int i = 0; i < KEYS_AT_ONCE; ++i) {
        rows->key[i] = load_piece(a, share, false, rows->places.rows[i], ITEM % SLICE_PIECES);
        rows->value[i] = load_piece(a, share, true, rows->places.rows[i], ITEM % SLICE_PIECES);
    }
}

INLINE void attend_to(Rows* ahead, const Args* a, const Share* share, local Shared* shared) {
    const int piece = ITEM % SLICE_PIECES;
    float q[GROUP_HEADS][8], sums[GROUP_HEADS][8], peak[GROUP_HEADS], total[GROUP_HEADS], slope[GROUP_HEADS];
    FOR_EACH_HEAD {
        const bool takes_sink = share->split == 0 && ITEM < SLICE_PIECES;
        const float2 start = softmax_start(a, share->first_head + h, takes_sink, M_LOG2E_F);
        peak[h] = start.x, total[h] = start.y, slope[h] = SLOPE_OF(share->first_head + h) * M_LOG2E_F;
        FOR_EACH_COLUMN q[h][c] = ((local const float*)shared->q[h])[8 * piece + c], sums[h][c] = 0;
    }
    Rounds rounds = ROUNDS_AFTER_FIRST;
#pragma unroll 1
    for (int first = share->begin, next; first < share->end; first = next) {
        float masks[KEYS_AT_ONCE], scores[GROUP_HEADS][KEYS_AT_ONCE], values[8];
        FOR_EACH_KEY masks[i] = mask_in_base_2(a, share, key);
        next = next_round(a, share, &rounds, first);
        Rows rows = *ahead;
        ahead->places = find_places(a, share, next);
        load_rows(ahead, a, share);
        FOR_EACH_KEY {
            if (IS_FRESH(rows.places.rows[i], share->fresh.x)) rows.key[i] = shared->fresh[0][piece];
            if (IS_FRESH(rows.places.rows[i], share->fresh.y)) rows.value[i] = shared->fresh[1][piece];
            if (IS_MASKED && masks[i] == -INFINITY) rows.value[i] = (Piece){0};
            unpack(values, &rows.key[i]);
            FOR_EACH_HEAD {
                float dot = 0;
                FOR_EACH_COLUMN dot += q[h][c] * values[c];
                dot = SLOPED(CAPPED(sum_over_lanes(dot, 1, SLICE_PIECES), M_LOG2E_F), slope[h], DISTANCE_OF(key));
                scores[h][i] = key < share->end ? with_mask(dot, masks[i]) : -INFINITY;
            }
        }
        FOR_EACH_HEAD {
            float raised = peak[h];
            FOR_EACH_KEY raised = fmax(raised, scores[h][i]);
            const float shrink = power_of_two(peak[h] - raised);
            peak[h] = raised, total[h] *= shrink;
            FOR_EACH_COLUMN sums[h][c] *= shrink;
            FOR_EACH_KEY total[h] += scores[h][i] = power_of_two(scores[h][i] - raised);
        }
        FOR_EACH_KEY {
            unpack(values, &rows.value[i]);
            FOR_EACH_HEAD FOR_EACH_COLUMN sums[h][c] += scores[h][i] * values[c];
        }
    }

    FOR_EACH_HEAD {
        const float warp_peak = max_over_lanes(peak[h], SLICE_PIECES, 32), shrink = power_of_two(peak[h] - warp_peak);
        shared->peak_and_total[h][WARP] = (float2)(warp_peak, sum_over_lanes(total[h] * shrink, SLICE_PIECES, 32));
        FOR_EACH_COLUMN sums[h][c] = sum_over_lanes(sums[h][c] * shrink, SLICE_PIECES, 32);
        local float4* to = &shared->sums[WARP][h][piece];
        if (LANE < SLICE_PIECES)
            to[0] = (float4)(sums[h][0], sums[h][1], sums[h][2], sums[h][3]),
            to[PADDED_PIECES] = (float4)(sums[h][4], sums[h][5], sums[h][6], sums[h][7]);
    }
}
