// Adds the f32 results of a convolution's splits, always in the same order. A team of TEAM items takes LANES values.
#include "lib/lanes.cl"
#include "lib/rows/reduce.cl"

INLINE Real sum_of_share(const Args* a, Index vector, int member) {
    Real sum = 0;
#pragma unroll 8
    for (int split = member; split < a->splits; split += TEAM)
        sum += VECTOR(f32, a->parts, ((long)split * a->items + vector) * LANES);
    return sum;
}

INLINE void sum_splits(const Args* a, int group, int groups, local uchar* scratch) {
#if TEAM == 1
    FOR_EACH_ITEM(vector) STORE(Y_TYPE, LANES, a->y, vector * LANES, sum_of_share(a, vector, 0));
#else
    const int teams = GROUP_SIZE / TEAM, team = ITEM % teams, member = ITEM / teams;
    const Index vector = (Index)group * teams + team;
    Real sum = vector < a->items ? sum_of_share(a, vector, member) : 0;
    TEAM_REDUCE(sum, ADD, (local Real*)scratch + team, TEAM, member, teams)
    if (member == 0 && vector < a->items) STORE(Y_TYPE, LANES, a->y, vector * LANES, sum);
#endif
}
