// The agent's state for each thread. TLS holds only two pointers to it.
//
// A thread keeps its state to its last instruction, so destructors are recorded too. Whoever
// starts a thread later takes over the state of one that the kernel no longer knows.
#pragma once
#include <signal.h>

#include "agent/session.h"

#define THREAD_SIGNAL_STACK_BYTES (88 * KIB)
#define THREAD_LOCAL __thread __attribute__((tls_model("initial-exec"), visibility("hidden")))

struct lane {
    uintptr_t owner_sp; // of the code that is appending; 0 if the lane is free
    int64_t left;       // our own copy of the block's, which the program could overwrite
    struct block_tail *tail;
    uint64_t opened_ticks;
    uint8_t size_class, blocks_filled;
    bool is_open;
};

enum state_slot {
    STATE_SPANS,
    STATE_METERS,
    STATE_LOCKS,
    STATE_MPI,
    STATE_OPENMP,
    STATE_PLACES,
    STATE_PATHS,
    STATE_DELAYS,
    STATE_POINTS,
    STATE_SLOTS,
};

#define LOCK_SITES 32

// The part that a fork zeroes, which sends the child's first event down the slow path.
struct __attribute__((aligned(64))) lanes {
    struct lane lane[LANES];
    struct thread *thread; // set while it is recorded in this process
    struct seat *seat;
    arena_ref seat_ref;
    int timer;       // its id plus one
    void *perf_page; // keeps the perf event alive
    int perf_fd;     // closed long ago, but its signals still name it
    void *states[STATE_SLOTS], *spare_states[STATE_SLOTS];
    uint64_t lock_sites[LOCK_SITES]; // where locks were last taken; here, to be one step from TLS
};

// What the program believes about the sampling signal and the alternate stack.
struct thread_signals {
    bool blocked;
    bool held; // really blocked, to keep a signal of the program's pending
    stack_t stack;
    int guest_pid; // a child of vfork has a mask of its own
    bool guest_blocked;
};

struct thread_waits {
    uint64_t short_ticks;     // spent in short waits and not yet charged to a stack
    uint64_t unchecked_ticks; // the part of that since the CPU clock was last read
    uint64_t short_slept_ns;  // how much of the other part was sleep
    uint64_t last_end_ticks;
    uint64_t checked_wall_ns, checked_cpu_ns, checked_switches;
};

struct open_counter {
    int fd; // 0: none
    uint64_t id;
};

// It lies above its two stacks: the alternate one for signals, and a private one for unwinding.
struct thread {
    struct thread *next;
    struct lanes *lanes;
    char *signal_stack;
    int tid;
    uint32_t serial;
    uintptr_t stack_low, stack_high; // 0 if unknown
    void *(*start)(void *);
    void *start_argument;
    uint64_t start_link; // the arrow from its creator, or 0
    size_t stack_bytes;
    bool leaving;
    bool stopped; // by the user API
    bool sample_is_early;
    uint64_t sampled_cpu_ns;
    struct thread_signals signals;
    struct thread_waits waits;
    uint64_t regions_skipped; // a bit for each open user region, innermost lowest
    uint64_t slices_paid_ticks;
    struct open_counter counters[MAX_COUNTERS];
    bool in_allocator, runs_python;
    bool may_be_lent; // to a child of vfork or posix_spawn
    bool passes_on;   // one hooked function is about to call another for the same thing
    void *exec_memory;
    size_t exec_bytes;
};

extern THREAD_LOCAL struct lanes *this_lanes;   // never NULL
extern THREAD_LOCAL struct thread *this_thread; // may be one that is no longer recorded

// Starts recording the calling thread, joining the recorder first after a fork. May give NULL.
struct thread *thread_adopt(void);

// For a thread that was running before the session began. Gives the signal mask that it needs
// instead of `mask`.
uint64_t thread_adopt_running(uint64_t mask, uintptr_t stack_low, uintptr_t stack_high);
// Spare states refer to the arena, so they are of no use to a later session.
void thread_drop_spares(void);

static ALWAYS_INLINE struct thread *thread_current(void)
{
    struct thread *thread = this_lanes->thread;
    return LIKELY(thread) ? thread : thread_adopt();
}

static inline bool thread_is_recording(const struct thread *thread)
{
    return !(thread->stopped | agent.stopped | agent.job->paused);
}

// NULL if the thread is not recorded just now.
static ALWAYS_INLINE struct thread *thread_if_recording(void)
{
    struct thread *thread = thread_current();
    return thread && thread_is_recording(thread) ? thread : NULL;
}

void *thread_state_make(struct thread *thread, enum state_slot slot, size_t size);

// Zeroed when the thread first asks, and again after a fork. NULL without memory.
#define THREAD_STATE(thread, slot, type)            \
    ((type *)(LIKELY((thread)->lanes->states[slot]) \
                  ? (thread)->lanes->states[slot]   \
                  : thread_state_make(thread, slot, sizeof(type))))

static inline bool thread_stack_holds(const struct thread *thread, uintptr_t address)
{
    return address >= thread->stack_low && address < thread->stack_high;
}

void thread_report_usage(struct thread *thread, enum usage_scope scope);

// What the kernel has counted for the calling thread: through system calls, and to and from
// storage.
struct kernel_io {
    uint64_t read, written, fetched, stored;
    uint64_t own_read; // what asking adds to the next answer
};

struct kernel_io thread_read_kernel_io(void);
