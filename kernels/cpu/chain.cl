// Runs many launches as the links of one persistent kernel, with a worker on every core. Waking a driver's threads
// for a launch takes as long as a small product does.
//
// A worker waits until a link's inputs are whole, and then takes its groups one by one. It holds none while it waits,
// so any one worker can finish alone, however the others are scheduled. The arguments are those of nvidia/chain.cl.
#include "lib/common.cl"

typedef struct {
    long constant_part;
    uint first_base, second_base;
} Entry;

// A link's record is this, as in nvidia/links.cl, and then its Args. Each link is a round of its own.
typedef struct {
    long kind, first_group, groups, counter, groups_before, fault, fault_code;
} Link;

// A link's counter has the groups that were asked for in its low half, and those that are finished in its high half.
#define FINISHED 0x10000

#if defined(__clang__) && !defined(__SPIR__)
// PoCL's mem_fence does nothing, which is enough only for a CPU that keeps its loads in order, as x86 does.
#define FENCE() __atomic_thread_fence(__ATOMIC_ACQ_REL)
#else
#define FENCE() mem_fence(CLK_GLOBAL_MEM_FENCE)
#endif

// A long wait may be for a thread that has no core, so the worker then gives up its own for a moment. A kernel has no
// C library, so it calls Linux's nanosleep itself. Where the compiler's target is another, the worker only spins.
INLINE void idle(uint polls) {
#ifdef __x86_64__
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __builtin_arm_yield();
#endif
#if defined(__linux__) && defined(__LP64__) && !defined(NO_INLINE_ASSEMBLY)
    if (polls < 8192) return;
    const long duration[2] = {0, 20000};
#ifdef __x86_64__
    long call = 35;
    __asm__ volatile("syscall" : "+a"(call) : "D"(duration), "S"(0L) : "rcx", "r11", "memory");
#elif defined(__aarch64__)
    __asm__ volatile("mov x0, %0\n mov x1, 0\n mov x8, 101\n svc 0" : : "r"(duration) : "x0", "x1", "x8", "memory");
#endif
#endif
}

kernel __attribute__((reqd_work_group_size(1, 1, 1))) ENTRY_ATTRIBUTES
void quern_chain(global const Entry* table, PARAMETERS, int first, int end) {
    local uint16 storage[LOCAL_BYTES / 64];
    local long bases[BASE_COUNT], record[RECORD_WORDS];
#ifdef IDLE_LAUNCHES
    // As in lib/entry.cl.
    if (__builtin_expect(get_work_dim() == 2, 0)) return;
#endif
    SET_BASES
    local uchar* scratch = (local uchar*)storage;
    local const Link* link = (local const Link*)record;
    table += first * RECORD_WORDS;
#pragma nounroll
    for (int number = first; number < end; ++number) {
        for (int i = 0; i < RECORD_WORDS; ++i, ++table)
            record[i] = table->constant_part + bases[table->first_base] + bases[table->second_base];
        volatile global int* counter = (volatile global int*)link->counter;
#ifdef CALLS_ROLL
        if (number == 0 && end == LINKS &&
            !all_groups_answer(counter + LINKS, 1 << 28, (global uchar*)link->fault, link->fault_code))
            return;
#endif
        for (uint polls = 0; counter[-1] / FINISHED < link->groups_before; ++polls) idle(polls);

        int finished = 0;
        for (int group; (group = atomic_inc(counter) % FINISHED) < link->groups; ++finished) {
            FENCE();
            switch ((int)link->kind) { RUN_LINK }
        }
        FENCE();
        atomic_add(counter, finished * FINISHED);
    }
    if (end < LINKS) return;

    // The first link waits for no groups, so the counter below its own is free to count the workers that leave.
    volatile global int* counters = (volatile global int*)link->counter - LINKS;
    if (atomic_inc(counters) != get_num_groups(0) - 1) return;
    for (int number = 0; number <= LINKS; ++number) counters[number] = 0;
#ifdef CALLS_ROLL
    counters[LINKS + 1] = 0;
#endif
}
