// Shares numbered jobs among a launch's groups, of which there is one for each core.
//
// Each group has a stretch of the jobs, and does them in order, so that it reads memory in one stream. It then helps
// with what is left of its neighbours' stretches, since cores wake at different times and differ in speed. No group
// waits for another.
//
// A stretch's counter gives out tickets, each for a third of the jobs that are left. So there are few atomic
// operations, which stall a stream, and yet the groups end together.
#pragma own Jobs jobs_of draw_ticket has_jobs

// A group visits its own stretch and the next few. Each visit to another's costs a cache miss.
#define MOST_VISITS 4

typedef struct {
    volatile global int* counters;
    int count, group, groups;
    // The stretches that the group has left behind, and what remains of its ticket.
    int visited, next, end;
} Jobs;

// The counters are COUNTER_STRIDE ints apart, so that each stays in its own core's cache until a helper comes.
INLINE Jobs jobs_of(global uchar* counters, int count, int group, int groups) {
    return (Jobs){(volatile global int*)counters, count, group, groups, 0, 0, 0};
}

INLINE void draw_ticket(Jobs* jobs, int visits) {
    const long owner = (jobs->group + jobs->visited) % jobs->groups;
    volatile global int* counter = jobs->counters + owner * COUNTER_STRIDE;
    const int end = (owner + 1) * jobs->count / jobs->groups;
    int first = owner * jobs->count / jobs->groups, earlier = atomic_inc(counter);
    for (; earlier > 0 && first < end; --earlier) first += CEIL_DIV(end - first, 3);
    jobs->next = first, jobs->end = first + CEIL_DIV(end - first, 3);
    if (first < end) return;
    ++jobs->visited;
    // Each of a stretch's visitors draws one blank, and the last of them clears the counter.
    if (earlier == visits - 1) atomic_xchg(counter, 0);
}

// Whether the group has jobs, from `next` up to `end`. It raises `next` as it does them, and must go on until it has
// no more.
INLINE bool has_jobs(Jobs* jobs) {
    const int visits = min(jobs->groups, MOST_VISITS);
    while (jobs->next == jobs->end && jobs->visited < visits) draw_ticket(jobs, visits);
    return jobs->next < jobs->end;
}
