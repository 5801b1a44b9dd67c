// The wait graph: the life of every thread and device queue as spans of work and of waiting, with
// an edge from each wait to the moment at which another track ended it. It knows no source.
//
// Times begin at 0 and leave out pauses. Of a run with too many events only stretches are read, and
// widened to fill the whole, so all sums of times are of the whole run: see stretches.h.
#pragma once
#include "analysis/path/stretches.h"
#include "bare/waits.h"

enum work_kind {
    WORK_CPU,
    WORK_BLOCKED,  // in a sleep, on storage or on a peer outside the job
    WORK_DEVICE,   // a kernel or a copy
    WORK_TRANSFER, // from the release of a wait to its end: a message's way, or a wake-up
    WORK_READY,    // without a core
    WORK_UNEXPLAINED,
};

// One thing that one track did.
struct activity {
    uint32_t track;
    uint32_t stack;    // of the track's catalog, or 0
    uint32_t function; // of that catalog: a call or a kernel inside the stack, or 0
    // Short waits that were only summed have no edges. What their waker did meanwhile stands in
    // for them, and this is their number in `summed_waits`. Otherwise 0.
    uint32_t summed_wait;
    uint8_t kind;      // enum work_kind
    uint8_t wait_kind; // why it was blocked, or what it was woken from
    // As in `struct user_place`.
    uint32_t user_function, callee, line;
    const char *file;
};

// What a span of work consists of. Spans too short for samples of their own share one.
struct mix {
    uint32_t first, count; // in `mix_parts`
    bool needs_core;
};

struct mix_part {
    uint32_t activity;
    double share; // those of a mix add up to 1
};

// It lasts until the next one. Each track's spans end with an empty one, at the track's end.
struct span {
    uint64_t start_ns;
    uint32_t mix;  // 0 while the track waits
    uint32_t wait; // 0 while it works. The transfer after a wait has both
};

// The track waits from `start_ns` to `release_ns`, and the transfer lasts until `end_ns`. A call
// whose partner had come in time does not wait, but would in a faster run, and so is here too.
struct graph_wait {
    uint64_t start_ns, release_ns, end_ns;
    uint64_t waker_ns; // before `release_ns` only if it did not wait
    uint64_t object;
    uint32_t track, waker; // no waker: it is unexplained, or the track had nothing to do
    uint32_t stack, function;
    uint32_t activity;   // of its transfer, which also tells the user's place
    uint32_t span;       // in which it waits
    uint32_t waker_span; // the waker's that begins at `waker_ns`
    uint32_t hold_span;  // of a lock: the waker's that begins where it took the lock
    uint32_t lock;       // shared by all waits for one lock that have a waker. Or 0
    uint32_t queue;      // shared by waits whose releases could have come in any order. Or 0
    uint32_t barrier;    // shared by all members of one barrier, the last included. Or 0
    uint8_t kind;        // enum wait_kind
    bool is_idle;        // the time was to spare, so a faster run would not spend it
    bool is_inferred;    // the capture does not have this waker: see feed/idle.c
};

// The short waits of one track, kind, place and waker.
struct summed_wait {
    uint64_t object, ns;
    uint32_t track, waker, stack;
    uint32_t mix; // of the spans that stand for them
    uint8_t kind;
};

// One for each track of each capture, but only threads and queues have spans.
struct graph_track {
    const struct profile_part *part;
    const struct track_item *item;
    uint32_t id;      // in its catalog
    uint32_t process; // a track of the graph
    uint64_t start_ns, end_ns;
    uint32_t first_span, end_span; // the empty one at its end is `end_span`
    uint32_t first_wait, end_wait; // in the order of time. The first is its WAIT_START
    uint64_t work_ns, cpu_ns;      // the first includes the second
    bool is_worker;     // it shares the job's work, unlike a launcher or a runtime's helper
    bool is_background; // the run would not wait for it to finish
};

// Item 0 of each list stands for none.
struct wait_graph {
    const struct profile *profile;
    struct stretches stretches;
    uint64_t length_ns;
    VEC(struct graph_track) tracks;
    VEC(struct span) spans;
    VEC(struct graph_wait) waits;
    VEC(struct summed_wait) summed_waits;
    VEC(struct activity) activities;
    VEC(struct mix) mixes;
    VEC(struct mix_part) mix_parts;
    id_vec first_tracks; // by part: add a track's number in its catalog
    uint32_t barrier_count, lock_count, queue_count;
    uint32_t last_track; // where the critical path ends; 0 if there are no spans
    bool has_order;      // not with a single thread, whose one span is made from its totals
};

// Made when it is first asked for. The run's clocks must have been aligned. A run without events
// and with several threads has no spans.
const struct wait_graph *profile_graph(const struct profile *profile);

static inline uint64_t span_ns(const struct span *span)
{
    return span[1].start_ns - span->start_ns;
}

static inline uint64_t graph_waited_ns(const struct graph_wait *wait)
{
    return wait->release_ns - wait->start_ns;
}

// Whether the order in which it served its waiters is an accident of the run.
static inline bool wait_is_for_lock(enum wait_kind kind)
{
    return kind == WAIT_MUTEX || kind == WAIT_SPINLOCK || kind == WAIT_FILE_LOCK ||
           kind == WAIT_GIL || kind == WAIT_OMP_LOCK;
}

static inline bool track_has_spans(const struct graph_track *track)
{
    return track->first_span < track->end_span;
}

// The part of a kernel of NCCL in which it moves data, and no longer waits for other ranks.
static inline bool activity_is_of_nccl(const struct wait_graph *graph,
                                       const struct activity *activity)
{
    return activity->kind == WORK_TRANSFER && activity->wait_kind == WAIT_COLLECTIVE &&
           graph->tracks.items[activity->track].item->kind == TRACK_QUEUE;
}

// The track's last span that begins at or before that time, or else its first.
uint32_t graph_span_at(const struct wait_graph *graph, uint32_t track, uint64_t ns);

// Sums work by activity, at a cost that does not depend on the size of the mixes.
struct work_sum {
    const struct wait_graph *graph;
    VEC(double) mix_ns, activity_ns; // the second is by activity, after work_sum_finish
};

// Adds what the track did between two times.
void work_sum_add(struct work_sum *sum, uint32_t track, uint64_t from_ns, uint64_t to_ns);
void work_sum_finish(struct work_sum *sum);
void work_sum_free(struct work_sum *sum);

// Whether the capture cannot tell why the track spent that time.
bool activity_is_unexplained(const struct wait_graph *graph, const struct activity *activity);
// Replaces `functions` with the activity's, of the profile and outermost first.
void activity_functions(const struct wait_graph *graph, const struct activity *activity,
                        id_vec *functions);
