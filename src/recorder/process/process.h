// The recorded processes, with their threads and mappings.
//
// A part of the recorder that keeps something for each process, image or thread has a pointer here
// to a type of its own. It makes that with STATE_OF, and frees it when transport/lifecycle.c or
// events/thread_end.c tells it of the end.
#pragma once
#include "capture/wait.h"
#include "recorder/core/sink.h"
#include "unwind/target.h"
#include "wire/preload.h"
#include "wire/record.h"

// What `pointer` points to, zeroed on first use.
#define STATE_OF(pointer) (LIKELY(pointer) ? (pointer) : ((pointer) = NEW(__typeof__(*(pointer)))))

// A stream must be in the order of time, so what the recorder adds has streams of its own.
enum { LANE_FOR_OFF_CPU = LANES, LANE_FOR_METRICS, LANE_FOR_WAITS, THREAD_STREAMS };

struct traced_thread {
    uint32_t track, serial;
    int tid;
    struct stream *streams[THREAD_STREAMS];
    uint32_t open_blocks;
    bool has_exited;
    bool replaces_image;          // it goes on with the main thread's track after an exec
    uint64_t stopped_since_ticks; // 0 while it is recorded
    uint64_t pause_ticks;         // the start of the pause that the next field counts in
    unsigned mpi_calls_in_pause;
    uint64_t last_ns;          // of its latest event
    uint32_t sampled_stack;    // of its latest sample
    uint32_t collection_stack; // of its latest garbage collection that had one
    bool has_python_name, has_python_events;
    uint64_t labels; // see struct record_thread

    struct thread_off_cpu *off_cpu;
    struct thread_waits *waits;
    struct thread_usage *usage;
    struct late_regions *late_regions;
};

struct mapping {
    uint64_t start, end;
    struct module_file *file;
    struct unwind_module unwind;
};

// One image of a process: what an exec replaces.
struct address_space {
    struct arena_view arena;
    uint64_t generation; // tells it from all other images
    bool is_damaged;     // the program has written into the arena
    VEC(struct traced_thread *) threads;
    struct map threads_by_serial;
    uint64_t adopted_ns;          // a thread that is not among them yet has begun after this
    VEC(struct mapping) mappings; // sorted
    uint64_t unloads;             // of modules; each outdates what was cached by address

    struct image_blocks *blocks;
    struct image_header *header;
    struct image_locations *locations;
    struct image_jit *jit;
    struct image_python *python;
    struct image_names *names;
    struct image_tallies *tallies;
    struct image_queues *queues;
    struct budget *budget;
};

// By a process's CPU clock, which costs a hundredth of what its files in /proc do.
struct activity {
    clockid_t clock; // 0 until it is needed
    uint64_t cpu_ns;
    uint64_t checked_ns, still_since_ns; // none of its threads has run between these
};

struct process {
    const struct processes *all; // that it is one of
    int pid;
    uint64_t birth;                    // see struct proc_stat
    uint32_t user;                     // when its present image began
    uint32_t track, main_thread_track; // 0 until needed
    struct stream *stream;
    uint64_t start_ns, exit_ns;
    bool ended, has_own_pid_namespace;
    bool is_exempt;  // it gets tracks of its own even beyond their bound
    char *exec_path; // of a program that it is about to run, or runs without the agent
    enum loadable exec_verdict;
    uint64_t storage_bytes[2]; // read from and written to files so far
    struct activity activity;
    bool is_dormant; // one of many, and still for so long that only its clock is looked at
    struct address_space space;

    struct process_usage *usage;
    struct user_counters *counters;
};

struct processes {
    VEC(struct process *) list;
    struct map by_pid;
    struct buffer scratch;
};

struct process *process_find(const struct processes *processes, int pid);
// The known process with that id, or else a new one.
struct process *process_expect(struct processes *processes, int pid, uint64_t ns);
bool process_is_gone(struct processes *processes, const struct process *process);
// Updates its `activity`, and gives how long it has been still.
uint64_t process_check_activity(struct process *process, uint64_t ns);
// Frees those that are marked as ended.
void processes_forget_ended(struct processes *processes);
void processes_free(struct processes *processes);

uint32_t process_track(struct sink *out, struct process *process);
// Lets others use its tracks, if they are shared ones. Its threads have ended.
void process_release_tracks(struct sink *out, struct process *process, uint64_t end_ns);
void process_set_name(struct sink *out, struct process *process, const char *program,
                      const char *command);
void process_emit(struct sink *out, struct process *process, const struct event *event);
// A null `path` says that the exec has failed, or is complete.
void process_announce_exec(struct process *process, const char *path, enum loadable verdict);

static inline bool process_has_agent(const struct process *process)
{
    return process->space.arena.segments[0] != NULL;
}

// The thread that writes the block. A new one gets its track.
struct traced_thread *thread_for_block(struct sink *out, struct process *process,
                                       const struct block *block);
void thread_emit(struct sink *out, struct traced_thread *thread, unsigned lane,
                 const struct event *event);
// Gives `event` the wait as its arguments.
void thread_emit_wait(struct sink *out, struct traced_thread *thread, unsigned lane,
                      struct event event, struct wait wait);
// The track of a waker_id at that time, or 0. A thread whose blocks have not been
// seen yet gets its track now.
uint32_t track_of_waker(struct sink *out, const struct processes *processes, uint64_t id,
                        uint64_t ns);

static inline struct stream *thread_stream(struct traced_thread *thread, unsigned lane)
{
    if (!thread->streams[lane])
        thread->streams[lane] = stream_open(thread->track);
    return thread->streams[lane];
}

// NULL outside every module.
const struct mapping *mapping_around(const struct process *process, uint64_t address);
void mapping_insert(struct address_space *space, struct mapping mapping);
// Removes the module's mapping, and that of its trampolines.
void mapping_remove(struct address_space *space, const struct module_identity *identity);
