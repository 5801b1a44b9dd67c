// One pass over the events of a run, on all cores. A capture's tracks are divided into shares. Each
// share has accumulators of its own, which are merged in whatever order the shares end.
#pragma once
#include "capture/replay.h"
#include "capture/sums/accumulator.h"

// Tracks of one capture, from `first` up to `end`.
struct share {
    size_t capture;
    uint32_t first, end;
};

typedef VEC(struct share) share_vec;

// Unpacked.
uint64_t run_event_bytes(const struct run *run);
// Into about as many shares as there are cores, and at least one for each capture, in their order.
// The caller frees them.
share_vec run_divide(const struct run *run);

// A further kind of accumulator for a pass to feed. It needs no event but those of the track at
// hand, and is not shown every entry and exit of a function. Captures are given by their index.
struct pass_consumer {
    // A sink without `take` leaves the share out.
    struct event_sink (*begin)(void *context, size_t capture);
    // Merges and frees the accumulator, which is its sink's context. One runs at a time.
    void (*end)(void *context, size_t capture, void *accumulator);
    void *context;
};

// What to do with one capture.
struct pass_part {
    struct totals *totals; // gains the events, and is sorted. NULL if there is nothing to sum
    uint64_t from_ns, to_ns;
};

struct pass {
    const struct pass_part *parts; // one for each capture. NULL sums none
    const struct pass_consumer *consumers;
    size_t consumer_count;
};

void run_pass(const struct run *run, struct pass pass);

// For each track its group in a replay of those that are `wanted`, with the control events of their
// parents. The caller frees them.
uint32_t *groups_by_track(const struct catalog *catalog, const bool *wanted);
