// What the reader has last seen of a process and its threads. It is kept from one snapshot to the
// next, so that a thread that has not run since costs one read of /proc.
#pragma once
#include "capture/snapshot/snapshot.h"
#include "recorder/process/process.h"

// From /proc/PID/task/TID/syscall.
struct system_call {
    long number; // negative if the thread sleeps outside one
    uint64_t arguments[6], sp, pc;
};

// One end of a pipe: a hash of its name, with the lowest bit set for the end that is written.
typedef uint64_t pipe_end;

// The members from `call` on mean what those of struct thread_state do.
struct open_wait {
    struct system_call system_call;
    bool is_published; // by a wrapper or a source
    bool has_exact_start;
    uint64_t python_object;   // the lock or pthread_t, if the wait is one of Python's
    VEC(pipe_end) other_ends; // of the pipes that it waits on
    const char *call;         // a constant, or NULL
    char *object;             // or NULL
    enum wait_kind kind;
    uint32_t flags;
    uint64_t address, since_ns;
};

struct thread_look {
    int tid;
    int own_tid; // as the thread knows it, which differs in a namespace
    char name[16];
    const struct traced_thread *traced; // may be NULL, and holds only while its process is read
    struct wait_state published;
    uint64_t runs; // changes whenever the thread has run; 0 if the kernel does not tell
    bool has_run;  // since the look before
    uint64_t cpu_ns, walked_cpu_ns; // now, and when it was last found asleep
    enum thread_activity activity;
    uint32_t stack, stack_flags;
    struct single_sample *sample; // that has been asked for, or NULL
    struct open_wait wait;
    uint64_t seen_waiting_ns; // by the last snapshot; 0 if it had no wait then
    uint64_t progress_ns;
};

struct process_look {
    int pid, parent;
    uint64_t birth, generation;
    bool has_own_pid_namespace;
    VEC(struct thread_look) threads; // sorted by tid
    VEC(pipe_end) pipe_ends;         // that it has open, if `knows_pipe_ends`
    bool knows_pipe_ends;
    uint64_t round; // of the last snapshot that had it
};

// A process while it is being added to a snapshot. `states` match the threads of its look.
struct process_reading {
    struct sink *out;
    struct process *process;
    struct process_look *look;
    struct thread_state *states;
    struct buffer *scratch;
};

static inline struct thread_state *state_of(const struct process_reading *reading,
                                            const struct thread_look *thread)
{
    return &reading->states[thread - reading->look->threads.items];
}
