// The agent's state for each thread. TLS holds only two pointers to it.
//
// A thread keeps its state to its last instruction, so destructors are recorded too. Whoever
// starts a thread later takes over the state of one that the kernel no longer knows.
#pragma once
#include <signal.h>

#include "agent/session.h"
#include "wire/named_frame.h"

#define THREAD_SIGNAL_STACK_BYTES (88 * KIB)
// For the frames of the unwinder, and three words for each frame that it finds: see stack.c.
#define THREAD_PRIVATE_STACK_BYTES (16 * KIB + 3 * RECORD_MAX_FRAMES * sizeof(uint64_t))

struct lane {
    uintptr_t owner_sp; // of the code that is appending; 0 if the lane is free
    int64_t left;       // our own copy of the block's, which the program could overwrite
    struct block_tail *tail;
    uint64_t opened_ticks;
    uint8_t size_class, blocks_filled;
    bool is_open;
};

// Room for the sources; see state.h.
#define MAX_THREAD_STATES 24
#define THREAD_FIELD_BYTES 384
#define THREAD_SESSION_FIELD_BYTES 384

struct thread_state {
    void *in_use; // NULL until the thread first asks
    void *memory; // which the next thread to get this structure takes over
};

// Children that run on a thread's TLS; see shared_tls.h.
struct tls_sharers {
    uint32_t count, calls;
    bool shares_descriptors;
    int tids[7]; // of those whose end can be noticed
};

// A thread's part of the session. A fork zeroes it, so the child's first event takes the slow path.
struct __attribute__((aligned(64))) thread_session {
    struct lane lane[LANES];
    struct thread *thread; // set while it is recorded in this process
    struct wait_state *wait_state;
    arena_ref wait_state_ref;
    int timer; // its id plus one
    struct tls_sharers tls_sharers;
    void *perf_page;  // keeps the perf event alive
    int perf_fd;      // plus one. It was closed long ago, but its signals still name it
    bool awaits_perf; // the timer is there only for the first sample
    struct thread_state states[MAX_THREAD_STATES];
    _Alignas(uint64_t) char fields[THREAD_SESSION_FIELD_BYTES];
};

// What the program believes about the sampling signal and the alternate stack.
struct thread_signals {
    bool blocked;
    bool held;             // really blocked, to keep a signal of the program's pending
    uint64_t blocked_with; // the other signals that were blocked when ours was
    stack_t stack;
    int vfork_child_pid; // a child of vfork has a mask of its own
    bool vfork_child_blocked;
};

// This lies in memory above the thread's two stacks of ours: the alternate one for signals, and a
// private one for unwinding.
struct thread {
    struct thread *next;
    struct thread *made_before; // of all that were ever made
    struct thread_session *session;
    char *signal_stack;
    bool is_on_private_stack;
    seccomp_set inherited_filters;
    int tid;
    uint32_t serial;
    uintptr_t stack_low, stack_high; // 0 if unknown
    void *(*start)(void *);
    void *start_argument;
    size_t stack_bytes;
    bool has_exited;
    bool stopped; // by the user API
    bool sample_is_early;
    uint32_t sample_overruns; // periods that the timer let pass before this sample
    uint64_t sampled_cpu_ns;
    struct thread_signals signals;
    struct stack_labels labels;
    uint64_t slices_paid_ticks;
    void *exec_memory;
    size_t exec_bytes;
    _Alignas(uint64_t) char fields[THREAD_FIELD_BYTES];
};

// What `this_thread_session` points at in a thread that is not recorded.
extern __attribute__((visibility("hidden"))) struct thread_session no_thread_session;
// `this_thread_session` is never NULL. `this_thread` may be NULL, or no longer be recorded.
extern __attribute__((visibility("hidden")))
THREAD_LOCAL struct thread_session *this_thread_session;
extern __attribute__((visibility("hidden"))) THREAD_LOCAL struct thread *this_thread;

// The slow paths of the functions below, in lifecycle.c and shared_tls.c. The first starts
// recording the calling thread, and joins the recorder first after a fork. Both may give NULL.
struct thread *thread_adopt(void);
struct thread *shared_tls_owner(void);

// A zeroed one from the pool, or NULL.
struct thread *thread_take_spare(void);
void thread_put_spare(struct thread *thread);
// Spare states refer to the arena, so they are of no use to a later session.
void thread_drop_spares(void);

// The head of the list of all thread structures, in use or not.
struct thread *thread_made_last(void);

// The calling thread's state, recorded or not. NULL for a child on its creator's TLS.
static ALWAYS_INLINE struct thread *thread_own(void)
{
    return UNLIKELY(this_thread_session->tls_sharers.count) ? shared_tls_owner() : this_thread;
}

// NULL unless the thread is recorded in this process already.
static ALWAYS_INLINE struct thread *thread_recorded(void)
{
    struct thread *thread = this_thread_session->thread;
    return LIKELY(thread) || !this_thread_session->tls_sharers.count ? thread : shared_tls_owner();
}

static ALWAYS_INLINE struct thread *thread_current(void)
{
    struct thread *thread = this_thread_session->thread;
    return LIKELY(thread) ? thread : thread_adopt();
}

static inline bool thread_is_recording(const struct thread *thread)
{
    return !(thread->stopped | agent.stopped | agent.control->paused);
}

// Calls and regions are reported while recording is off too, since they may still be open when it
// starts. The recorder drops those that end before then.
static inline bool calls_are_followed(void)
{
    return agent.control->paused != PAUSED_FOR_GOOD;
}

static ALWAYS_INLINE struct thread *thread_if_followed(void)
{
    struct thread *thread = thread_current();
    return thread && calls_are_followed() ? thread : NULL;
}

// NULL if the thread is not recorded just now.
static ALWAYS_INLINE struct thread *thread_if_recording(void)
{
    struct thread *thread = thread_current();
    return thread && thread_is_recording(thread) ? thread : NULL;
}

static inline bool thread_stack_holds(const struct thread *thread, uintptr_t address)
{
    return address >= thread->stack_low && address < thread->stack_high;
}
