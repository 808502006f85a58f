// Mamba's convolution for one token of each sequence, from a row of a table of states to the same row or another. An
// item takes LANES channels.
#pragma own ssm_conv_step
#include "lib/lanes.cl"
#include "generic/recurrent/channels.cl"
#include "generic/recurrent/table.cl"

INLINE void ssm_conv_step(const Args* a, int group, int groups, local uchar* scratch) {
    AWAIT_INPUTS();
    FOR_EACH_ITEM(item) {
        const long at = (long)item * LANES;
#if SORTED_OUT
        const int sequence = item / (Index)(a->channels / LANES);
#else
        const int sequence = 0;
#endif
        const long channel = at - (long)sequence * a->channels;
        const TableRows rows = rows_for_step(a, sequence);
        const long old = (rows.from * a->channels + channel) * (TAPS - 1);
        Real window[TAPS], sum = 0;
        UNROLL for (int i = 0; i < TAPS - 1; ++i)
            GATHER(window[i], STATE_TYPE, OLD_STATES(rows), old + i, TAPS - 1)
        window[TAPS - 1] = VECTOR(X_TYPE, a->x, at);
        UNROLL for (int i = 0; i < TAPS; ++i) {
            Real w;
            GATHER(w, W_TYPE, a->w, channel * TAPS + i, TAPS)
            sum += window[i] * w;
        }
        STORE(X_TYPE, LANES, a->y, at, activated(sum));
        if (!rows.writes) continue;
        const long start = (rows.to * a->channels + channel) * (TAPS - 1);
        UNROLL for (int i = 1; i < TAPS; ++i) SCATTER_LANES(window[i], STATE_TYPE, a->state, start + i - 1, TAPS - 1)
    }
}
