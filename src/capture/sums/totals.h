// The sums of a capture's events, or of some of them. Totals merge in any order, and after
// totals_sort nothing in them shows how the events were divided.
#pragma once
#include "capture/pauses.h"
#include "capture/sums/durations.h"

// Rows are sorted by the event that first needed them. That order settles all later ties.
struct first_use {
    uint64_t ns;
    uint32_t serial; // orders the rows of one track and time
};

// A call path of one track. The probes' cost is taken out of its times.
struct node_total {
    uint32_t track, parent, function;
    uint32_t last_child; // most calls go where the last one went
    uint64_t calls, total_ns;
    uint64_t open_tails;        // calls that ended by jumping to a function without probes
    struct durations durations; // of the calls that have ended
    struct first_use first;
};

// One track's calls of one function that are in a node of RARE_PATHS; see rare_calls.h.
struct rare_total {
    uint32_t track, function;
    uint64_t calls, total_ns, self_ns;
    struct durations durations;
    struct first_use first;
};

// What was sampled with one stack while one node was the innermost open one.
struct weight_total {
    uint32_t track, node, stack;
    uint64_t samples, cpu_ns, blocked_ns, cut_samples;
    struct first_use first;
};

// One named amount: measured in a node itself, or sampled at a stack below it.
struct amount_total {
    uint32_t track, node, stack, name;
    uint64_t total;
    struct first_use first;
};

// The operations of one name on one queue that one stack launched. Their delays are from launch to
// start, where known.
struct work_total {
    uint32_t track, function, kind, stack, flags;
    struct durations durations;
    uint64_t bytes, delayed_count, delay_ns;
    struct first_use first;
};

// One track's waits of one kind at one stack, that one track ended. Their time includes spinning.
struct waiting_total {
    uint32_t track, stack, kind, waker;
    uint64_t count, waited_ns, unfinished_ns;
    struct first_use first;
};

// The readings of one counter on one track. Sums of doubles depend on their order, so those of
// different tracks stay apart until totals_by_counter adds them in the order of the tracks.
struct counter_total {
    uint32_t counter, track;
    uint64_t count;
    double min, max, weighted_sum, weight;
};

struct totals {
    VEC(struct node_total) nodes; // 0 is none. Parents come before children
    VEC(struct rare_total) rares;
    VEC(struct weight_total) weights;
    VEC(struct amount_total) amounts;
    VEC(struct work_total) works;
    VEC(struct waiting_total) waits;
    VEC(struct counter_total) counters;
    struct pauses pauses;
    struct {
        struct map nodes, rares, weights, amounts, works, waits, counters;
    } index;
};

void totals_init(struct totals *totals);
void totals_free(struct totals *totals);

// 0 if there is none.
uint32_t totals_find_node(const struct totals *totals, uint32_t track, uint32_t parent,
                          uint32_t function);
// These find a row, or add it as first used at `ns`. Pointers hold until the next row is added.
uint32_t totals_node(struct totals *totals, uint32_t track, uint32_t parent, uint32_t function,
                     uint64_t ns);
struct rare_total *totals_rare(struct totals *totals, uint32_t track, uint32_t function,
                               uint64_t ns);
struct weight_total *totals_weight(struct totals *totals, uint32_t track, uint32_t node,
                                   uint32_t stack, uint64_t ns);
struct amount_total *totals_amount(struct totals *totals, struct amount_total place, uint64_t ns);
struct work_total *totals_work(struct totals *totals, const struct work_total *place, uint64_t ns);
struct waiting_total *totals_waiting(struct totals *totals, const struct waiting_total *place,
                                     uint64_t ns);
struct counter_total *totals_counter(struct totals *totals, uint32_t counter, uint32_t track);
void counter_total_merge(struct counter_total *into, const struct counter_total *other);

// Initializes `copy`, which gets no index and no pauses, and of the nodes only those that hold
// something or lead to it.
void totals_copy_used(struct totals *copy, const struct totals *totals);
// Empties them. The nodes keep their numbers, and the pauses stay.
void totals_reset(struct totals *totals);
// Gives the number in `into` of each of the other's nodes. The caller frees them.
uint32_t *totals_add_nodes(struct totals *into, const struct totals *other);
// Without the pauses. `other` needs no index.
void totals_add(struct totals *into, const struct totals *other);
// Frees `other`.
void totals_merge(struct totals *into, struct totals *other);
// After the last merge. No row can be added afterwards.
void totals_sort(struct totals *totals);
// One for each of the catalog's counters. The caller frees them.
struct counter_total *totals_by_counter(const struct totals *totals, const struct catalog *catalog);
