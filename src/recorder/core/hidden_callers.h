// Gives the time of a folded stack to the functions that were folded out of it, as TALLY_HIDDEN.
// A function gets it once, and not at all if the stack still shows it.
#pragma once
#include "capture/catalog.h"
#include "capture/event.h"

struct hidden_callers {
    struct hidden_frames *recent;      // by stack; NULL until one has been folded
    VEC(struct hidden_charge) unnamed; // these wait for the names of their locations
    struct map tallies;                // by track and function, or location
    struct map charged;                // the number of the last charge, by a function's identity
    uint64_t charges;
};

// These locations are what `stack` now stands for.
void hidden_callers_note(struct hidden_callers *hidden, uint32_t stack, const uint32_t *locations,
                         size_t count);
bool hidden_callers_has(const struct hidden_callers *hidden, uint32_t stack);
// For a sample or a sleep of a thread, whatever its stack.
void hidden_callers_charge(struct hidden_callers *hidden, struct catalog *catalog, uint32_t track,
                           const struct event *event);
// After locations have been named.
void hidden_callers_settle(struct hidden_callers *hidden, struct catalog *catalog);
// Charges what still has no name by its location.
void hidden_callers_end(struct hidden_callers *hidden, struct catalog *catalog);
