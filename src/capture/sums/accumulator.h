// Sums events into totals. It takes any set of tracks: each in the order of time, and in order with
// the switches and demotions of the tracks above it.
#pragma once
#include "capture/merger.h"
#include "capture/nesting.h"
#include "capture/sums/totals.h"

struct first_reading {
    uint64_t ns; // 0: none
    double value, left_out;
};

// The last reading of a counter whose value lasts until the next one.
struct held_value {
    double value;
    uint64_t since_ns;          // 0: none yet
    double left_out;            // what a cumulative counter has gained outside the window
    struct first_reading first; // in the present epoch
};

// A piece of a call that was open when its epoch began.
struct crossing_call {
    struct slice slice;
    struct moment end;
    uint32_t track;
    bool is_finished; // it is the call's only piece
};

// A sample, wait or operation that began before its epoch.
struct crossing_event {
    struct event event; // its arguments are in `struct crossings`
    uint32_t node;
    size_t arguments_at;
};

// A slice's `crossing`: its piece began in an earlier epoch; or that has ended, and this is its
// place among the crossings.
enum { CROSSING_OPEN = 1, CROSSING_FIRST };

// What began before the present epoch is not summed but kept, since a window may cut it.
struct crossings {
    uint64_t before_ns; // the epoch's start; 0 keeps none
    uint64_t reach_ns;  // the earliest start of an event or a counter's value
    bool mutes_readings;
    VEC(struct crossing_call) calls;
    VEC(struct crossing_event) events;
    struct buffer arguments;
};

struct accumulator {
    const struct catalog *catalog;
    uint64_t from_ns, to_ns;
    struct totals totals;
    struct nesting nesting;
    VEC(struct held_value) held; // by counter
    uint64_t reading_period_ns;  // 0 until it is needed
    struct crossings crossings;
    struct rare_calls *rare; // NULL until the nodes have reached their bound
};

// Only what lies between the two times, and outside pauses, counts.
void accumulator_begin(struct accumulator *sums, const struct catalog *catalog, uint64_t from_ns,
                       uint64_t to_ns);
struct event_sink accumulator_sink(struct accumulator *sums);
// Ends the calls that are still open. Only `totals` is left, for the caller to merge or free.
void accumulator_end(struct accumulator *sums, uint64_t end_ns);
// Instead of that: frees all, the totals too.
void accumulator_free(struct accumulator *sums);

// These two sum the crossings of an epoch, with the nodes numbered as in this accumulator.
void accumulator_add_call(struct accumulator *sums, const struct crossing_call *call);
void accumulator_add_timed(struct accumulator *sums, const struct event *event, uint32_t node);
