// Sums events into the catalog's nodes, weights, amounts, works and counters.
#pragma once
#include "capture/merger.h"
#include "capture/nesting.h"

struct held_value {
    double value;
    uint64_t since_ns; // 0: none yet
};

struct totals {
    struct catalog *catalog;
    uint64_t from_ns, to_ns;
    struct nesting nesting;
    struct map nodes, roots, weights, amounts, works;
    VEC(struct held_value) held;
};

// Takes out what an earlier summing has left in the catalog.
void totals_forget(struct catalog *catalog);

// Only what lies between the two times counts.
void totals_begin(struct totals *totals, struct catalog *catalog, uint64_t from_ns, uint64_t to_ns);
struct event_sink totals_sink(struct totals *totals);
void totals_end(struct totals *totals, uint64_t end_ns);
