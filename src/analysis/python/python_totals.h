// Sums what Python's threads waited for: the GIL, the collector and event loops. It takes a pass
// over the events of those captures that have Python in them.
#pragma once
#include "analysis/summaries/attribution.h"

// A callback holds its loop if it sleeps for longer than a disk's cache or a local socket takes to
// answer, or if it computes for so long that people notice when a few of those queue up.
#define HOLDING_SLEEP_NS (2 * NS_PER_MS)
#define HOLDING_WORK_NS (25 * NS_PER_MS)

enum python_subject { OF_GIL, OF_COLLECTOR, OF_EVENT_LOOP };

// Rows differ in something that comes before `caller`.
struct python_row {
    enum python_subject subject;
    uint32_t scope;
    // The thread that waited for the GIL, or the task. It belongs to a catalog.
    const char *name;
    const char *holder_name;
    // Where the thread waited, what set off the collection, or what held the loop.
    struct user_place place;
    struct user_place holder_place;
    uint32_t generation;
    bool is_startup; // see stack_is_startup
    bool holds_loop;

    // If the function to blame is a lambda or a comprehension: the one that called it.
    uint32_t caller;
    uint64_t count, ns, longest_ns;
    uint64_t freed;
    // Of a loop's holds: their sleep, and the time for which another task then had to wait.
    uint64_t blocked_ns, delaying_ns;
};

struct python_totals {
    VEC(struct python_row) rows;
    // Of the process that had most, outside start-up.
    uint64_t most_collecting_ns;
    // What the loop that was delayed most would gain if its tasks made their calls side by side.
    uint64_t loop_gain_ns;
};

void python_totals_sum(struct python_totals *totals, const struct profile *profile);
void python_totals_free(struct python_totals *totals);

// Such as "load (data.py:12)"; NULL if there is none. The caller frees it.
char *user_place_text(const struct profile *profile, const struct user_place *place);
