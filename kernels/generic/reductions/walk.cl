// How reductions and scans share out x, which is lines of `length` values that lie `step` apart. See
// ops/src/families/generic/walk.hpp.
//
// A group takes one piece of several lines, and a TEAM of its items takes each line. If ALONG, neighbouring items and
// the lanes of a vector lie along a line. Otherwise they lie across the lines, and a team takes LANES of them at once.
#include "lib/rows/reduce.cl"

#define TEAMS (GROUP_SIZE / TEAM)
#if ALONG
#define MEMBER ((uint)ITEM % TEAM)
#define OWN_TEAM ((uint)ITEM / TEAM)
#define MEMBER_GAP 1
#define LANES_ALONG LANES
#define LANES_ACROSS 1
#else
#define MEMBER ((uint)ITEM / TEAMS)
#define OWN_TEAM ((uint)ITEM % TEAMS)
#define MEMBER_GAP TEAMS
#define LANES_ALONG 1
#define LANES_ACROSS LANES
#endif
// The team's first slot, in an array with one for each item.
#define TEAM_SLOTS(array) ((array) + (ITEM - MEMBER * MEMBER_GAP))

// A CPU's group takes its lines one after another.
#if GROUP_SIZE == 1
#define TURNS a->turns
#else
#define TURNS 1
#endif

typedef struct {
    Index line, piece, begin, end;
    // Where the line starts in x.
    long start;
    // A team past the last line has nothing to load or store, but takes part in the barriers.
    bool is_spare;
} Share;

INLINE Share share_of(const Args* a, int group, int turn) {
    const Index block = (uint)group % a->blocks;
    Share share;
    share.line = ((block * TURNS + turn) * TEAMS + OWN_TEAM) * LANES_ACROSS;
    share.is_spare = share.line >= a->lines;
    share.start = X_AT(share.line);
    share.piece = (uint)group / a->blocks;
    share.begin = share.piece * a->piece_length;
    share.end = min(share.begin + a->piece_length, (Index)a->length);
    return share;
}

INLINE Real load_at(const Args* a, const Share* share, Index at) {
    return VECTOR(X_TYPE, a->x, share->start + at * (long)STEP);
}
