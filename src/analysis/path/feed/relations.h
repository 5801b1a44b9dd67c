// What the tracks are to each other, for telling which of them, and which of their sleeps, the run
// depends on.
#pragma once
#include "analysis/path/feed/feed.h"

// A thread only sleeps, or only serves, if it does so for this much of its life.
#define MOSTLY_PERCENT 80
// Less CPU time than this, of a lull or a life, is housekeeping.
#define HOUSEKEEPING_PERCENT 5
// Fewer sleeps in a row are not taken for polling.
#define LEAST_POLLS 4

// A moment at which a track ended another's wait, or at which one that it had created ended.
struct edge {
    uint64_t ns;
    uint32_t other;
};

typedef VEC(struct edge) edge_vec;

struct relations {
    edge_vec releases; // locks aside
    edge_vec ends;     // of threads that it created; of a process, the processes that it created
    uint64_t quiet_ns;
    uint64_t awaited_ns, awaited_count; // by others, locks aside
    uint32_t hottest;                   // the user's function; 0 until it is needed
    bool is_joined, is_supervisor;
    bool is_launcher; // of a process: it polls for processes that it has started
};

// One for each track.
struct relations *relations_find(const struct feed *feed);
void relations_free(struct relations *relations, const struct feed *feed);
// The user's function in which the track spent most time, asleep or not.
uint32_t hottest_function(const struct feed *feed, struct relations *relations, uint32_t track);

// In idle.c and background.c, in their order.
void choose_last_track(struct feed *feed);
void replace_idle_time(struct feed *feed, struct relations *relations);
void mark_background_tracks(struct feed *feed, struct relations *relations);

static inline bool is_share(uint64_t ns, unsigned percent, uint64_t whole_ns)
{
    return ns >= whole_ns / 100 * percent;
}

static inline uint64_t life_ns(const struct graph_track *track)
{
    return track->end_ns - track->start_ns;
}

static inline uint64_t length_ns(const struct interval *interval)
{
    return interval->end_ns - interval->start_ns;
}

static inline bool is_lock(const struct interval *interval)
{
    return interval->role != INTERVAL_BLOCKED &&
           (wait_is_for_lock(interval->kind) || interval->kind == WAIT_RWLOCK);
}

// Asleep, and not known to be waiting for storage or for another track.
static inline bool is_quiet(const struct interval *interval)
{
    if (interval->role == INTERVAL_BLOCKED)
        return interval->kind != WAIT_STORAGE;
    return interval->role == INTERVAL_WAIT && !interval->waker && !interval->is_call &&
           !is_lock(interval) && interval->waker_ns > interval->start_ns;
}

static inline bool is_real_wait(const struct interval *interval)
{
    return interval->role != INTERVAL_BLOCKED && interval->waker && !is_lock(interval) &&
           interval->waker_ns > interval->start_ns;
}
