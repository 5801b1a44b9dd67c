// The agent's connection to the recorder. A forked child finds its session zeroed, and joins anew.
#pragma once
#include <limits.h>

#include "agent/memory.h"
#include "wire/record.h"
#include "wire/session.h"

#define INTERN_TABLES 10
#define NAME_SLOT_BITS 9

// Room for the sources; see state.h. Most of it is the table of descriptors.
#define PROCESS_FIELD_BYTES (9 * KIB)

// Everything that is true of one process only.
struct session {
    int pid;          // 0 in a child that has not noticed its fork yet
    int recorded_pid; // in the recorder's namespace
    bool joined;
    bool has_threads;           // a second one has been started, or has been met
    bool stalled;               // the recorder did not answer in time,
    uint32_t stalled_heartbeat; // and is not waited for again until its heartbeat moves on
    struct arena_view arena;
    uint64_t block_bytes[BLOCK_LARGEST_CLASS + 1];
    uint32_t thread_serials, threads_alive;
    struct thread *exited_threads;
    uint32_t module_readers;
    uint32_t patching;
    bool probes_are_off; // the recorder is gone, and the probes are off
    struct state_slab *state_slab;
    void *intern_tables[INTERN_TABLES];
    const struct wire_name *names_by_address[1 << NAME_SLOT_BITS];
    _Alignas(uint64_t) char fields[PROCESS_FIELD_BYTES];
};

// What survives a fork.
struct agent {
    struct session *session;
    struct control_page *control;
    struct agent_options options;
    bool ticks_are_cycles; // and every thread may read them
    struct endpoint endpoint;
    uint32_t generation; // counts the sessions, so that references to an earlier arena can be told
    uint64_t joined_ticks;
    char **arguments, **environment; // as the program started with them; NULL after attaching
    bool is_preloaded;               // it was there before the program's first instruction
    bool stopped;                    // by the user API
    int standalone_pid;              // the process that started its own recorder
    uintptr_t initial_sp;            // of the main thread
    uintptr_t vdso_address;
    size_t signal_frame_bytes;
    char path[PATH_MAX];
};

extern __attribute__((visibility("hidden"))) struct agent agent;

// A sandbox can forbid a thread to read the clock. These then give it a constant time.
bool clock_is_allowed(void);
uint64_t monotonic_ns(void);
uint64_t ticks_slowly(void);

static inline uint64_t ticks_now(void)
{
    return LIKELY(agent.ticks_are_cycles) ? cpu_cycles() : ticks_slowly();
}

static inline uint64_t ticks_to_ns(uint64_t ticks)
{
    return (uint64_t)((__uint128_t)ticks * (NS_PER_MS * 65536 / agent.options.ticks_per_ms) >> 16);
}

// `command` is NULL after a fork.
bool session_join(enum handshake_kind kind, char *const *command);

// False once the recorder has ended, detached or died.
static inline bool session_alive(void)
{
    return agent.session->joined && (LOAD(agent.control->alive.word) & FUTEX_TID_MASK);
}

// True in a child of vfork or posix_spawn, which runs on its parent's memory until it execs.
static inline bool in_vfork_child(void)
{
    long pid = agent.session->pid ? SYS(getpid) : 0;
    return pid > 0 && pid != agent.session->pid;
}

void session_count(enum failure failure);
// Tells the user. `detail` takes the place of the %s in the sentence.
void session_note(const char *sentence, const char *detail);
void session_wake_recorder(void);

// Sleeps while `*word` is `value`, or until the recorder's heartbeat has moved `heartbeats` times.
// False if it is dead or has stopped working.
bool session_wait(const uint32_t *word, uint32_t value, uint32_t heartbeats);

// A request being written, or waiting for its answer.
struct pending_request {
    struct request *request; // NULL if there was no room
    arena_ref ref;
    unsigned size_class;
};

struct pending_request request_begin(enum request_kind kind, size_t text_bytes);
void request_add_text(struct pending_request *pending, const char *text);
// Unless it wants an answer, the request is gone after this.
void request_send(struct pending_request *pending, bool wants_answer);
// If true, read the answer and then call request_discard.
bool request_await(struct pending_request *pending);
void request_discard(struct pending_request *pending);
