// How an agent joins a recorder, and what they ask of each other afterwards.
//
// The agent connects to an abstract socket, sends a handshake, receives a reply with two
// descriptors (its arena and the control page), maps them and closes all three. All later messages
// go through the arena.
#pragma once
#include <sys/socket.h>
#include <sys/un.h>

#include "bare/seccomp.h"
#include "bare/text.h"
#include "wire/arena.h"
#include "wire/counter.h"
#include "wire/tables.h"

// Agent and recorder come from one build; this only catches a mixed installation.
#define SESSION_VERSION 1u

#define SESSION_NAME_BYTES 24
#define SESSION_TOKEN_BYTES 32

// The socket's name, a token and the recorder's user, as one string. Any user can list the name;
// the token admits processes that changed their user.
struct endpoint {
    char name[SESSION_NAME_BYTES];
    char token[SESSION_TOKEN_BYTES];
    char owner[8];
    char terminator;
};

MUST_USE bool endpoint_create(struct endpoint *endpoint);
uint32_t endpoint_owner(const struct endpoint *endpoint);

// A descriptor, or a negated error number.
int session_listen(const struct endpoint *endpoint);
int session_connect(const char name[SESSION_NAME_BYTES], uint64_t timeout_ns);

// Whether the thread's seccomp filters allow the calls that joining takes.
bool session_is_allowed(void);

// An agent that finds no recorder runs `kymo COMMAND`, with the endpoint on its standard input.
#define STANDALONE_COMMAND "record-standalone"
#define STANDALONE_LISTENER_FD 3

enum handshake_kind {
    HANDSHAKE_EXEC,
    HANDSHAKE_FORK,
    HANDSHAKE_ATTACH,
    // These come from other kymo commands of the same user.
    HANDSHAKE_FLUSH,
    HANDSHAKE_RANK,    // pid: its rank. parent_pid: how many ranks. The next two may follow
    RANK_STARTED,      // pid and command: a program without the agent. parent_pid: why
    RANK_ENDED,        // pid: its program. parent_pid: the status that wait() gave
    HANDSHAKE_ASK_PID, // answered with a byte if its pid is a process of the run, or just was
    HANDSHAKE_CANCEL,  // the program is being sent a signal that asks it to end
};

struct handshake {
    uint32_t version;
    uint32_t kind;
    int32_t pid, parent_pid; // in the process's own namespace
    char token[SESSION_TOKEN_BYTES];
    uint32_t command_size;
    char command[1024]; // arguments, each ended by a zero
};

// The bits of agent_options.metrics, in the order in which --metrics lists them.
enum {
    METRICS_CPU = 1,
    METRICS_MEMORY = 2,
    METRICS_FAULTS = 4,
    METRICS_SWITCHES = 8,
    METRICS_IO = 16,
    METRICS_NETWORK = 32,
};

enum filter_kind {
    FILTER_RESTRICT = 1,
    FILTER_INCLUDE,
    FILTER_EXCLUDE,
    FILTER_MODULE_RESTRICT,
    FILTER_MODULE_INCLUDE,
    FILTER_MODULE_EXCLUDE
};

struct agent_options {
    uint64_t sample_period_ns; // 0: no sampling
    uint64_t kernel_tick_ns;
    uint64_t buffer_bytes;
    uint64_t wait_threshold_ticks; // waits are summed up to this before a stack is taken; 0: never
    uint64_t ticks_per_ms;         // approximate
    uint64_t slice_price_ticks;    // of a thread's time, for each slice of a source; 0: free
    uint32_t sample_signal;
    uint32_t stack_depth;
    bool use_cycle_counter;
    bool use_perf;
    bool start_stopped, profiler_api, roctx_pause;
    bool follow_children;
    bool lock_waits, lock_calls, mpi, openmp, kokkos, heap, io;
    bool torch;
    bool shmem, ucx, ucx_inside_mpi;
    bool gpu, gpu_hsa, offers_tools;
    char gpu_counters[512];
    bool causal;
    bool hooks_locks, passes_every_lock; // for the sources above, or for delays
    bool python_frames, python, python_c_calls, python_arguments, python_lines;
    bool has_metrics; // there are metrics or counters
    uint32_t metrics, counter_count;
    struct counter_choice counters[MAX_COUNTERS];
    struct counter_choice trigger; // with `use_perf`; it has no name if it is the CPU clock
    uint64_t trigger_period;       // 0: no thread may use a perf event
    char python_filters[2048]; // each an enum filter_kind, a pattern and a zero; then another zero
};

struct handshake_reply {
    uint64_t arena_bytes;
    int32_t pid; // in the recorder's namespace
    struct agent_options options;
};

enum pause_state { NOT_PAUSED, PAUSED_FOR_NOW, PAUSED_FOR_GOOD };

// So many MPI calls of each thread are kept after recording stops. Ranks that were waiting then
// wait for one of these, unless the late rank is very far behind.
#define MPI_CALLS_AFTER_WINDOW 256

// One page, shared by the recorder and all of its processes.
struct control_page {
    // A robust mutex that the recorder holds. The kernel marks its first word when the
    // recorder dies.
    union {
        uint32_t word;
        uint64_t space[8];
    } alive;
    // Counts renamed files. Every call on a descriptor reads it, so it has a cache line to itself.
    uint32_t renames, renames_padding[15];
    uint32_t heartbeat;  // grows while the recorder makes progress
    uint32_t gave_up_at; // the heartbeat at which a child last timed out in its handshake
    uint32_t wakeup;     // futex: whoever changes it from 0 to 1 wakes the recorder
    uint32_t paused;     // enum pause_state
    // In this time MPI calls are only tallied, to keep the overhead cap. It is replaced once it has
    // passed, the end last.
    uint64_t mpi_gap_start_ticks, mpi_gap_end_ticks;
    uint32_t mpi_excess_pct; // of the cap: what the busiest thread's slices would cost, if too much
    uint32_t children_unreachable;
    struct table_state tables[ARENA_TABLES];
    struct refused_calls refused_calls; // that agents have left out because of seccomp filters
};

// A hook in a request is one of these, its function's name, and its `unless` or an empty text.
#define HOOK_REPLACE "replace"
#define HOOK_REPORT "report" // replace it, and give it no probes
#define HOOK_TRY "try"       // replace it; if that cannot be done, nothing is missed
#define HOOK_LOCATE "locate"
#define HOOK_HIDDEN "+" // before one of those: the function need not be exported

enum request_kind {
    REQUEST_MODULE_LOADED,     // text: the path, then the names of the functions to hook
    REQUEST_MODULES_INHERITED, // text: a struct module_identity for each
    REQUEST_MODULE_UNLOADED,
    REQUEST_MODULE_PATCHED, // outcome: enum patch_outcome
    REQUEST_CHILD,          // a process that may outlive this one before it connects
    REQUEST_EXEC,           // text: the path. outcome: enum loadable
    REQUEST_EXEC_FAILED,
    REQUEST_FINISH,      // the first process of a standalone run is about to exit
    REQUEST_NOTE,        // text: a sentence for the user
    REQUEST_FLUSH,       // the whole job may be about to be killed
    REQUEST_STACK,       // text: a struct running_calls
    REQUEST_THREAD_NAME, // text: a struct running_thread
    REQUEST_FAULT,       // text: a struct wire_fault
    REQUEST_CHILD_ENDED, // outcome: the status that wait() gave
};

enum {
    MODULE_MAIN = 1,
    MODULE_VDSO = 2,
    MODULE_AGENT = 4,
    MODULE_REWRITTEN = 8,
    MODULE_HAS_SETTINGS = 16,
    MODULE_RECORDER = 32,
    MODULE_GO = 64,
    MODULE_RAN_UNOBSERVED = 128, // it was first seen on attaching
};

enum patch_outcome {
    PATCH_DONE,
    PATCH_NO_MEMORY,
    PATCH_PROTECTED,
    PATCH_CODE_DIFFERS,
    PATCH_THREADS_RUNNING,
    PATCH_OUTCOMES
};

#define BUILD_ID_MAX_BYTES 32

struct module_identity {
    uint64_t bias, start, end;
    uint64_t code_address; // of its trampolines; 0 if none
    uint32_t file;         // the recorder's number for it, from the answer
    uint32_t first_probe;  // likewise
    uint32_t flags;
    uint8_t build_id_size;
    uint8_t build_id[BUILD_ID_MAX_BYTES];
};

// The agent frees a request if it waits for an answer; otherwise the recorder does.
struct request {
    struct arena_node node;
    uint32_t kind;
    uint32_t wants_answer;
    uint32_t answered;     // futex
    arena_ref answer;      // an allocation that holds a plan, or 0
    arena_ref extra_rules; // likewise, a struct rule_table
    uint64_t ticks;
    struct module_identity module;
    int32_t pid;
    uint32_t outcome;
    uint32_t text_size;
    char text[]; // strings, each ended by a zero
};

// The recorder's command to switch off the probes of whole functions.
struct disable_command {
    struct arena_node node;
    uint64_t module_start;
    uint32_t count;
    uint32_t units[];
};
#define DISABLE_MAX_UNITS 1000u // fits the smallest size class
