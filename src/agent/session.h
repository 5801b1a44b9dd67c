// The agent's tie to the recorder. A forked child finds its session zeroed, and joins anew.
#pragma once
#include <limits.h>

#include "agent/memory.h"
#include "wire/causal.h"
#include "wire/record.h"
#include "wire/session.h"

#define INTERN_TABLES 10
#define NAME_SLOT_BITS 9

#define DESCRIPTOR_PAGES 1024

enum session_slot { SESSION_HEAP, SESSION_ASYNC, SESSION_RINGS, SESSION_RANGES, SESSION_STATES };

// Everything that is true of one process only.
struct session {
    int pid; // 0 in a child that has not noticed its fork yet
    bool joined;
    bool stalled;               // the recorder did not answer in time,
    uint32_t stalled_heartbeat; // and is not waited for again until its heartbeat moves on
    struct arena_view arena;
    uint64_t block_bytes[BLOCK_LARGEST_CLASS + 1];
    uint32_t thread_serials, threads_alive;
    struct thread *leaving_threads;
    uint32_t module_readers;
    uint32_t patching;
    bool wound_down; // the recorder is gone, and the probes are off
    struct state_slab *state_slab;
    void *states[SESSION_STATES];
    struct descriptor *descriptor_pages[DESCRIPTOR_PAGES];
    uint32_t descriptor_epoch;
    uint64_t *intern_tables[INTERN_TABLES];
    const struct wire_name *names_by_address[1 << NAME_SLOT_BITS];
    uint64_t literals[1 << NAME_SLOT_BITS]; // see names.h
};

// What survives a fork.
struct agent {
    struct session *session;
    struct job_page *job;
    struct causal_page *causal; // NULL unless experiments are made
    struct agent_options options;
    struct ticket ticket;
    uint32_t generation; // counts the sessions, so that references to an earlier arena can be told
    uint64_t joined_ticks;
    char **arguments, **environment; // as the program started with them; NULL after attaching
    bool stopped;                    // by the user API
    int standalone_pid;              // the process that started its own recorder
    uintptr_t initial_sp;            // of the main thread
    uintptr_t vdso_address;
    size_t signal_frame_bytes;
    char path[PATH_MAX];
};

extern __attribute__((visibility("hidden"))) struct agent agent;

uint64_t monotonic_ns(void);

static inline uint64_t ticks_now(void)
{
    return LIKELY(agent.options.use_cycle_counter) ? cpu_cycles() : monotonic_ns();
}

static inline uint64_t ticks_to_ns(uint64_t ticks)
{
    return (uint64_t)((__uint128_t)ticks * (NS_PER_MS * 65536 / agent.options.ticks_per_ms) >> 16);
}

// `command` is NULL after a fork.
bool session_join(enum hello_kind kind, char *const *command);

// False once the recorder has ended, detached or died.
static inline bool session_alive(void)
{
    return agent.session->joined && (LOAD(agent.job->alive.word) & FUTEX_TID_MASK);
}

// True in a child of vfork or posix_spawn, which runs on its parent's memory until it execs.
static inline bool session_is_borrowed(void)
{
    return agent.session->pid && agent.session->pid != SYS(getpid);
}

// What a source keeps about the process: zeroed at first, and after a fork. NULL without memory.
void *session_state(enum session_slot slot, size_t size);

// After something that may have closed any of them, or shared their positions with a child.
static inline void session_forget_descriptors(void)
{
    FETCH_ADD(agent.session->descriptor_epoch, 2);
}

void session_count(enum failure failure);
void session_wake_recorder(void);

// Sleeps while `*word` is `value`, or until the recorder has been seen at work so many times. False
// if it is dead or has stopped working.
bool session_wait(const uint32_t *word, uint32_t value, uint32_t heartbeats);

// A request being written, or waiting for its answer.
struct letter {
    struct request *request; // NULL if there was no room
    arena_ref ref;
    unsigned size_class;
};

struct letter letter_begin(enum request_kind kind, size_t text_bytes);
void letter_add_text(struct letter *letter, const char *text);
// Unless it wants an answer, the letter is gone after this.
void letter_send(struct letter *letter, bool wants_answer);
// If true, read the answer and then call letter_discard.
bool letter_await(struct letter *letter);
void letter_discard(struct letter *letter);
