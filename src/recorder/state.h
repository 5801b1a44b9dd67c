// What the parts of the recorder share. All of it belongs to the recorder's main thread.
#pragma once
#include "base/patterns.h"
#include "binary/planner.h"
#include "capture/writer.h"
#include "recorder/growth.h"
#include "recorder/job.h"
#include "recorder/recorder.h"
#include "recorder/worker.h"
#include "unwind/target.h"
#include "wire/record.h"

// A binary as one or more processes have loaded it. Workers may read `image`, and `plan` once it is
// made.
struct module_file {
    uint32_t number;
    char *name, *path;
    uint32_t flags;
    struct elf_image image; // empty if it could not be read
    uint32_t module;        // in the catalog; 0 until it is needed
    bool planned, counted;
    struct module_plan plan;
    struct map subjects_by_span; // the index, plus one, of the probed function that has a range
                                 // with that start
    uint32_t first_probe, first_unit, first_count;
    uint32_t first_coverage_item;
    VEC(struct lookup) lookups;    // not yet handed to the symbolizer
    struct symbol_source *symbols; // the symbolizer's
};

struct lookup {
    uint64_t address;
    uint32_t location, function; // one of them
    uint32_t prefix; // if set, a string that the function's name is made of, with its place
};

struct mapping {
    uint64_t start, end;
    struct module_file *file;
    struct unwind_module unwind;
};

// A counter that the recorder reads itself.
struct gauge {
    uint32_t counter;
    double value;
};

// A stream must be in the order of time, so what the recorder adds has streams of its own.
enum { LANE_FOR_WATCHER = LANES, LANE_FOR_METRICS, THREAD_STREAMS };

enum { THREAD_GAUGES = 3, PROCESS_GAUGES = 14 };

// A wait that the recorder has seen from outside.
struct sleep {
    uint64_t identity; // changes if the thread has run since
    uint64_t began_ns, unreported_from_ns, seen_ns;
    uint32_t stack;
    bool cut, in_wrapper;
};

// The running total of a counter or metric that is read with each sample.
struct gained {
    uint64_t name;
    struct gauge gauge;
};

struct traced_thread {
    uint32_t track, serial;
    int tid;
    struct stream *streams[THREAD_STREAMS];
    uint32_t open_blocks;
    arena_ref seat;
    bool has_left, replaces_image;
    uint64_t stopped_since_ticks; // 0 while it is recorded
    uint64_t last_ns;
    uint64_t watched_ns, blocked_until_ns;
    struct sleep sleep;
    struct gauge gauges[THREAD_GAUGES];
    uint32_t sampled_stack; // the latest
    VEC(struct gained) gained;
};

struct open_block {
    arena_ref ref;
    unsigned size_class, lane;
    struct traced_thread *thread;
    uint64_t read_bytes;
};

// How much tracing a process can still afford.
struct allowance {
    double credit_ns;
    uint64_t cpu_ns, events; // at the last look, and since then
    double window_ns;        // of its own work, during which `hits` were counted
    VEC(uint32_t) hits;      // by unit
    id_vec hit_units;
    struct map demoted;
};

// What an exec replaces.
struct address_space {
    struct arena_view arena;
    VEC(struct open_block) blocks;
    VEC(struct traced_thread *) threads;
    struct map threads_by_serial;
    VEC(struct mapping) mappings;
    struct map locations, names;          // by address, and by place in the arena
    struct map variables, tallies, files; // likewise
    struct map queues, launchers;         // streams, by their names; tracks, by tid
    uint64_t failures[FAILURE_KINDS], sampling_ticks;
    bool is_damaged;
    struct allowance allowance;
    size_t next_watched, next_measured;
    uint64_t generation; // tells it from the process's earlier ones
};

struct process {
    int pid;
    uint64_t birth;
    uint32_t track, main_thread_track; // 0 until needed
    uint64_t start_ns, exit_ns;
    bool ended, has_own_pid_namespace;
    struct address_space space;
    struct stream *stream;
    char *exec_path; // of a program that it is about to run, or runs without the agent
    enum loadable exec_verdict;
    struct map user_counters; // by name
    id_vec jit_locations;
    struct gauge gauges[PROCESS_GAUGES];
    uint64_t storage_bytes[2], charted_storage_bytes[2]; // read and written
    struct growth growth;
    uint64_t measured_ns, measured_cpu_ns, thread_switches;
};

// What a probe's number stands for.
struct probe_entry {
    uint32_t subject; // a function of the catalog, or for PROBE_COUNT an index into `counts`
    uint32_t callee, unit;
    uint16_t sp_offset;
    uint8_t role;
    bool resolved;
};

struct mount {
    uint32_t place, type; // strings
};

struct file_state {
    patterns restricted, excluded;
    VEC(uint8_t) verdicts; // by path
    VEC(struct mount) mounts;
};

struct recorder { // NOLINT(clang-analyzer-optin.performance.Padding): there is only one
    const struct recording *recording;
    const struct settings *settings;
    struct timebase time;
    struct job job;
    struct agent_options options;
    struct writer writer;
    struct catalog *catalog;
    struct selection selection;
    struct worker planner, symbolizer;
    struct buffer scratch, arguments;
    struct file_state io;
    struct experiments *experiments;
    struct gpu_sensors *sensors;
    uint64_t first_start_ns, last_exit_ns;

    uint32_t system_track;
    struct stream *system_stream;
    uint64_t paused_since_ticks; // 0 inside a collection window
    uint64_t resumed_ns;         // when the present window began
    uint64_t attached_ns;        // 0 until attaching is complete
    size_t next_watched;
    bool watching_refused;

    VEC(struct process *) processes;
    struct map processes_by_pid;
    uint64_t generations;
    VEC(int) callers; // connections whose hello has not come yet
    VEC(int) flush_callers;
    bool flush_requested; // by an agent
    VEC(struct member) members;
    struct request *farewell; // of a standalone run's first process, which waits for the answer
    struct arena_view farewell_arena;

    VEC(struct module_file *) files;
    struct map files_by_identity, modules_by_identity;
    VEC(struct waiting_request) waiting;
    VEC(struct probe_entry) probes;
    VEC(struct probed_file) probed_files;
    struct map jump_targets; // names, by file and subject
    uint32_t unit_count;
    number_vec counts;
    bool counts_changed;
    uint64_t probe_events, probe_drain_ns;

    struct map locations, stacks, frames;
    uint32_t kernel_location, own_location, jit_module;
    VEC(struct record_usage) earlier_usage; // by track
    struct map system_gauges;
    VEC(struct system_gauge) system_gauge_list;
    uint64_t frequencies_read_ns;
    cpu_set_t cores;
    struct unwind_cache *unwind_cache;
    uint64_t unwind_cache_generation;
};

// A request that will be answered when its file's plan is made, or without one after a flush.
struct waiting_request {
    struct module_file *file;
    int pid;
    uint64_t generation;
    struct request *request;
};

struct member {
    int fd, rank;
    bool has_ended;
};

struct probed_file {
    uint32_t first_probe, first_unit;
    struct module_file *file;
};

struct system_gauge {
    struct gauge gauge;
    double first;
};

// Close and free it even on failure.
MUST_USE struct error *recorder_open(struct recorder *recorder, const struct recording *recording);
void recorder_update_facts(struct recorder *recorder);
// Waits for the symbolizer.
void recorder_name_everything(struct recorder *recorder);
// Ends all processes, and completes the capture.
MUST_USE struct error *recorder_close(struct recorder *recorder);
void recorder_free(struct recorder *recorder);

static inline bool process_has_agent(const struct process *process)
{
    return process->space.arena.segments[0] != NULL;
}

static inline uint64_t recorder_now_ns(const struct recorder *recorder)
{
    return timebase_now_ns(&recorder->time);
}
