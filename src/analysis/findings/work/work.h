// What each thread and device did, by stack, and how much of that lies on the critical path. Tracks
// have the numbers of the wait graph.
//
// A run without a timeline, or whose waits have no wakers, has no path. Its busiest thread then
// stands in for one, and all comes from totals.
#pragma once
#include "analysis/findings/work/named_callers.h"
#include "analysis/path/critical_path.h"

// The first four are useful: the program's own work, which threads and ranks could share.
enum work_class {
    CLASS_COMPUTE,
    CLASS_DEVICE,
    CLASS_SLEEP, // also on a peer outside the job
    CLASS_IO,
    CLASS_MPI,     // moving data, and not waiting for a partner
    CLASS_NCCL,    // the same, in a device's kernel
    CLASS_RUNTIME, // starting, waking and synchronizing threads
    CLASS_STARTUP,
    CLASS_READY, // without a core
    CLASS_IDLE,  // in a wait that expired, or that nothing known has ended
    WORK_CLASSES,
};

struct work_row {
    uint32_t track, stack, function; // as in `struct activity`
    enum work_class class;
    struct user_place place;
    uint32_t call; // of MPI, of I/O or of a runtime, or a device's kernel; of the profile
    // In `callers`: the user's functions on the stack, from the place's outwards.
    uint32_t first_caller, caller_count;
    bool uses_core, in_openmp;
    double all_ns, path_ns;
    double open_ns; // the part of `path_ns` that no finding explains so far
};

struct worker {
    uint32_t team;
    uint32_t rank_process; // the track of its process, if that is a rank
    double useful_ns, cpu_ns;
    double path_ns, path_useful_ns;
    // Its waits for other tracks of the job.
    double queue_wait_ns, lock_wait_ns, message_wait_ns, collective_wait_ns;
    uint64_t queue_waits;
};

// A wait, or the sum of several.
struct counted_wait {
    uint32_t track, waker, stack;
    enum wait_kind kind;
    uint64_t object, ns, count;
};

struct work {
    const struct profile *profile;
    const struct wait_graph *graph;
    const struct critical_path *path; // NULL if all comes from totals
    VEC(struct work_row) rows;        // with a path, the graph's activities come first
    struct worker *workers;           // for each track
    VEC(struct counted_wait) waits;   // summed by all but their last two members
    id_vec callers;
    struct named_callers named_callers;
};

void work_gather(struct work *work, const struct profile *profile);
void work_free(struct work *work);

static inline const struct graph_track *work_track(const struct work *work, uint32_t track)
{
    return &work->graph->tracks.items[track];
}

// The next of the user's functions on the stack, or 0.
static inline uint32_t work_caller(const struct work *work, const struct work_row *row)
{
    return row->caller_count > 1 ? work->callers.items[row->first_caller + 1] : 0;
}

// Adds a time to that of a key, and gives the sum.
static inline double times_add(struct map *sums, uint64_t key, double ns)
{
    map_put(sums, key, MAX(map_get(sums, key) + (uint64_t)ns, 1));
    return (double)map_get(sums, key);
}

static inline bool work_is_useful(const struct work_row *row)
{
    return row->class <= CLASS_IO;
}

static inline bool track_is_main_thread(const struct graph_track *track)
{
    return track->item->kind == TRACK_THREAD && track->item->tid == track->item->pid;
}

// For a sum of short waits. Its time is on the path, but is not work done once more.
static inline bool activity_stands_in(const struct activity *activity)
{
    return activity->summed_wait && activity->kind != WORK_TRANSFER;
}

// Something to work on may arrive through it.
static inline bool wait_is_for_queue(enum wait_kind kind)
{
    return kind == WAIT_CONDITION || kind == WAIT_SEMAPHORE || kind == WAIT_FUTEX ||
           kind == WAIT_PIPE_READ || kind == WAIT_SOCKET_READ || kind == WAIT_EVENTFD_READ;
}
