// Runs many launches as the links of one persistent kernel, with a group on every compute unit. A link asks for its
// weights before it waits for the link before, so memory stays busy where a launch would leave a gap.
//
// `table` has RECORD_WORDS entries for each link. An entry is a constant plus two of the BASES: zero, the kernel's
// buffers, and the sizes that change from run to run. RUN_LINK is a switch over the kinds of link.
//
// A launch runs the links from `first` up to `end`. That is all of them, or after a stall one, whose wait is then over
// before it begins.
#include "nvidia/lookahead.cl"

#ifdef CALLS_ROLL
#define COUNTERS (LINKS + 1)
#else
#define COUNTERS LINKS
#endif

typedef struct {
    long constant_part;
    uint first_base, second_base;
} Entry;

kernel __attribute__((reqd_work_group_size(GROUP_SIZE, 1, 1)))
void quern_chain(global const Entry* table, PARAMETERS, int first, int end) {
    local uint16 storage[LOCAL_BYTES / 64];
    local long bases[BASE_COUNT], records[LINKS * RECORD_WORDS];
    local int arrival;
    if (ITEM == 0) {
        SET_BASES
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    UNROLL for (int step = 0; step < CEIL_DIV(LINKS * RECORD_WORDS, GROUP_SIZE); ++step) {
        const int i = min(step * GROUP_SIZE + ITEM, LINKS * RECORD_WORDS - 1);
        const Entry entry = table[i];
        records[i] = entry.constant_part + bases[entry.first_base] + bases[entry.second_base];
    }
    barrier(CLK_LOCAL_MEM_FENCE);
#ifdef CALLS_ROLL
    local const Link* head = (local const Link*)records;
    const bool is_whole = end - first == LINKS;
    if (ITEM == 0)
        arrival = !is_whole || all_groups_answer(head->finished + LINKS, 1 << 19, head->fault, head->fault_code);
    barrier(CLK_LOCAL_MEM_FENCE);
    if (!arrival) return;
#endif

    local uchar* scratch = (local uchar*)storage;
    global int* last_round = 0;
#pragma unroll 1
    for (int number = first; number < end; ++number) {
        local const long* record = records + number * RECORD_WORDS;
        local const Link* link = (local const Link*)record;
        const int group = get_group_id(0) - (int)link->first_group;
        if ((uint)group >= (uint)link->groups) {
            pass_link(link, last_round);
            continue;
        }
        switch ((int)link->kind) { RUN_LINK }
        leave_link(link, group);
        end_link(link, number + 1 < end ? counting_item((local const Link*)(record + RECORD_WORDS)) : 0);
        last_round = link->finished;
    }

    // The first link waits for no groups, so the counter below its own is free to count those that leave.
    global int* counters = ((local const Link*)records)->finished;
    if (end == LINKS && is_last_to_arrive(counters - 1, get_num_groups(0), &arrival))
        for (int number = ITEM; number < COUNTERS; number += GROUP_SIZE) counters[number] = 0;
}
