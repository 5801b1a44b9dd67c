// A run with its events summed up, and its functions and threads numbered across all captures.
// Views are made from this.
#pragma once
#include "analysis/filter.h"
#include "analysis/table.h"

// Identified by name, module name and kind, whichever process or node it comes from.
struct known_function {
    const char *name, *module, *file;
    uint64_t line;
    enum function_kind kind;
    bool partial;
    bool is_own;        // the user's, and not of a library or of the system
    const char *source; // NULL unless one reports it
};

bool function_is_mpi(const struct known_function *function);
// One that only passes on a wait or an allocation, which belongs to whoever called it.
bool function_is_runtime(const struct known_function *function);

bool function_is_interpreter(const struct known_function *function);

// What rows are summed over: the run, a process or a thread.
struct scope {
    const struct catalog *catalog;
    const struct track_item *track;
};

struct track_totals {
    uint32_t scope;
    bool parked; // a thread that only waits for work
    uint64_t samples, cut_samples, cpu_ns, blocked_ns;
};

struct profile_part {
    struct capture *capture;
    const struct catalog *catalog;
    const struct filter *filter;
    uint32_t *functions; // for each of the catalog's
    struct track_totals *tracks;
};

// Those that several views need, and that take a pass over the events.
struct kept_analyses {
    struct mpi_analysis *mpi;
    void *devices;
};

struct profile {
    const struct settings *settings;
    capture_vec *run;
    struct filter *filters;
    VEC(struct profile_part) parts;
    VEC(struct known_function) functions; // 0 is none
    VEC(struct scope) scopes;
    struct kept_analyses *kept;
    bool ends_stacks_at_mpi; // so that its spinning shows under the call that waits
};

// Sums the events into the captures' catalogs, so a run can be loaded only once. Free it even on
// failure.
MUST_USE struct error *profile_load(struct profile *profile, capture_vec *run,
                                    const struct settings *settings);
void profile_free(struct profile *profile);

// Whether the tally is of calls that have no slice, and that belong in the rows. They have no
// thread and no time.
bool profile_counts_unsliced(const struct profile *profile, const struct profile_part *part,
                             const struct tally_item *tally);

uint64_t profile_fact(const struct profile *profile, const char *name);
// How long the track lived inside the time range.
uint64_t profile_track_ns(const struct profile_part *part, const struct track_item *track);
// The CPU time that the kernel counted for a thread and its samples missed, if that is most of it.
// Timers fire on the kernel's tick, and a thread may do all of its work between ticks.
uint64_t profile_unsampled_ns(const struct profile_part *part, uint32_t thread);

// The columns that say whose a row is; there are none when rows are summed over the run.
void scope_add_columns(const struct profile *profile, struct table *table);
void scope_put(const struct profile *profile, struct table *table, uint32_t scope);

// How many of a stack's functions, from the outermost on, only run Python code.
size_t frames_of_interpreter(const struct profile *profile, const id_vec *functions);

// One stack with all that was sampled there.
struct weighted_stack {
    const struct profile_part *part;
    const struct weight_item *weight;
    const struct track_totals *track;
    id_vec frames;    // of the part's catalog, outermost first
    id_vec functions; // of the profile, likewise
};

void profile_each_stack(const struct profile *profile,
                        void (*take)(void *context, const struct weighted_stack *), void *context);
