// How the links of a persistent kernel wait for each other. See chain.cl.
#pragma once
#include "nvidia/ptx.cl"

// A link's record is this, and then its Args.
typedef struct {
    long kind, first_group, groups;
    // Counts the finished groups of its round: the links that run side by side. The round before has the int below.
    global int* finished;
    long groups_before;
    global uchar* fault;
    long fault_code;
} Link;

// Far longer than any chain runs, and far shorter than a watchdog allows.
#define STALL_NANOSECONDS 500000000

INLINE ulong nanoseconds(void) {
    ulong now;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
    return now;
}

INLINE bool link_before_has_ended(local const Link* link) {
    int finished;
    asm volatile("ld.acquire.gpu.global.u32 %0, [%1];" : "=r"(finished) : "l"(link->finished - 1) : "memory");
    return finished >= (int)link->groups_before;
}

// A wait that never ends would hang the device, so a long one becomes a fault, on which the host runs the steps one
// by one. After any fault the results no longer matter, and state is no longer written.
INLINE void poll_link_before(local const Link* a) {
    ulong began = 0;
    for (uint polls = 1; !link_before_has_ended(a); ++polls) {
        if (polls % 1024 != 0) continue;
#ifndef CALLS_ROLL
        if (began == 0) began = nanoseconds();
        if (nanoseconds() - began > STALL_NANOSECONDS) REPORT_FAULT(0);
#endif
        if (POLL_FAULT()) break;
    }
}

INLINE void await_link_before(local const Link* link) {
    if (ITEM == 0) poll_link_before(link);
    barrier(CLK_GLOBAL_MEM_FENCE | CLK_LOCAL_MEM_FENCE);
}

INLINE void end_link(local const Link* link, int counting) {
    barrier(CLK_GLOBAL_MEM_FENCE | CLK_LOCAL_MEM_FENCE);
    if (ITEM == counting) asm volatile("red.release.gpu.global.add.u32 [%0], 1;" ::"l"(link->finished) : "memory");
}

#define AWAIT_INPUTS() await_link_before((local const Link*)a - 1)

// The compiler would lift all that depends only on the item's number out of the loop over links, for every kind of
// link at once, and then spill it. It leaves a volatile read where it stands.
INLINE int item_in_place(void) {
    int item;
    asm volatile("mov.u32 %0, %%tid.x;" : "=r"(item));
    return item & 1023;
}
#undef ITEM
#define ITEM item_in_place()
