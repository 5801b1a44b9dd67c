// What the sources tell of each track, and the steps that make the wait graph from it.
#pragma once
#include "analysis/path/feed/places.h"

enum interval_role {
    INTERVAL_WAIT,      // for another track, from its start until `waker_ns`
    INTERVAL_BLOCKED,   // work of a kind
    INTERVAL_SUMMED,    // stands for short waits for another track
    INTERVAL_OPERATION, // of a device. Its waker launched it
};

// Any time that a track does not simply spend on the CPU. Tracks are those of the graph.
struct interval {
    uint64_t start_ns, end_ns;
    uint64_t waker_ns; // without a waker, it is the end, or the start if nothing was waited for
    uint64_t object;
    union {
        uint64_t summed_ns; // if `is_spread`
        uint64_t barrier;   // any number that its members share, or 0
        uint64_t held_ns;   // of a lock: since when its waker had held it
        uint64_t awaited;   // of an operation: the id of another that it had to wait for, or 0
    };
    uint32_t waker, stack, function;
    uint8_t role, kind;
    bool is_spread : 1; // many short ones, somewhere between its start and its end
    bool is_call : 1;   // a whole call of a runtime, which hides the waits inside it
    bool spins : 1;     // on the CPU
    bool is_unfinished : 1;
    bool is_idle : 1, is_inferred : 1; // as in the graph
};

struct sample {
    uint64_t ns;
    uint64_t cpu_ns; // that it stands for in the excerpt
    uint32_t stack;  // a traced function if the track's capture has no samples
};

typedef VEC(struct interval) interval_vec;

struct track_feed {
    interval_vec intervals;
    VEC(struct sample) samples;
    interval_vec sums; // of waits for other tracks, as they were before they were put in order
    uint32_t creator;
    uint64_t created_ns;
    uint64_t sampled_ns;    // outside waits
    uint64_t most_ready_ns; // without a core
    size_t counted_intervals, counted_samples;
    unsigned level; // down to which it has been thinned
    bool has_inferred_creator;
};

struct feed {
    struct wait_graph *graph;
    struct track_feed *tracks;
    struct places places;
    struct map summed_waits;         // by feed_summed_wait
    uint64_t counts[STRETCH_LEVELS]; // of the events whose end is read up to that level
    unsigned level;
    bool is_open_ended; // the run goes on beyond the graph, or was stopped from outside
};

// Times are on the run's clock. Different threads may feed different tracks.
void feed_interval(struct feed *feed, uint32_t track, struct interval interval);
void feed_sample(struct feed *feed, uint32_t track, uint64_t ns, uint32_t stack, uint64_t cpu_ns);

bool feed_wants(const struct feed *feed, uint32_t track);
// 0 if the catalog has no such thread or queue.
uint32_t feed_track_of(const struct feed *feed, const struct profile_part *part, uint64_t id);
// How much CPU time one sample of the part stands for, before widening.
uint64_t feed_sample_period_ns(const struct feed *feed, const struct profile_part *part);
bool part_is_sampled(const struct profile_part *part);
// Whether a traced call or region of the part's catalog is what its time is charged to.
bool function_names_work(const struct profile *profile, const struct profile_part *part,
                         uint32_t function);

// Finds or adds the graph's entry for a sum.
uint32_t feed_summed_wait(struct feed *feed, uint32_t track, const struct interval *sum);
// Any number that tells a wait's lock from others. 0 unless it is a single wait with a waker.
uint64_t feed_lock_key(const struct feed *feed, uint32_t track, const struct interval *wait);

static inline bool track_is_main(const struct graph_track *track)
{
    return track->item->kind == TRACK_THREAD && track->item->tid == track->item->pid;
}

// Where the track goes on after it.
static inline uint64_t interval_release_ns(const struct interval *wait)
{
    return MIN(MAX(wait->waker_ns, wait->start_ns), wait->end_ns);
}

// The steps, in their order.
void feed_events(struct feed *feed);
void feed_mpi(struct feed *feed);
// Settles the level, and moves all times to the graph's clock.
void feed_close(struct feed *feed);
// In place of all later steps.
void feed_single_thread(struct feed *feed, uint32_t track);
void feed_link_devices(struct feed *feed);
void feed_link_nccl(struct feed *feed);
// Afterwards each track's intervals are in order, do not overlap, and lie within its life.
void feed_put_in_order(struct feed *feed);
void feed_find_idle(struct feed *feed);
void feed_find_holds(struct feed *feed);
// Gives a tag for each span: spans with the same one lie between the same places of the program.
number_vec feed_cut_spans(struct feed *feed);
void feed_find_queues(struct feed *feed);
void feed_mix_spans(struct feed *feed, const number_vec *tags);
