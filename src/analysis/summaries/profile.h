// A run with its events summed up, and its functions and threads numbered across all captures.
// Views are made from this. Neither it nor its run changes once it is loaded.
#pragma once
#include "analysis/summaries/filter.h"
#include "analysis/summaries/known_function.h"
#include "analysis/table.h"
#include "capture/sums/pass.h"

// What rows are summed over: the run, a process or a thread.
struct scope {
    const struct catalog *catalog;
    const struct track_item *track;
};

struct track_totals {
    uint32_t scope;
    bool parked; // a thread that only waits for work
    uint64_t samples, cut_samples, cpu_ns, blocked_ns;
    uint64_t stopped_ns; // how long it was not recorded
};

struct profile_part {
    const struct capture *capture;
    const struct catalog *catalog;
    const struct filter *filter;
    const uint32_t *functions; // for each of the catalog's
    struct totals totals;      // it has no pauses without events
    const struct track_totals *tracks;
    const struct counter_total *counters;
    struct settings recorded;
};

// What several views need is made when the first asks for it, and kept with the profile.
enum cached {
    CACHED_CALL_TREE,
    CACHED_CALL_TREE_TO_MPI,
    CACHED_FUNCTION_ROWS,
    CACHED_FUNCTION_ROWS_TO_MPI,
    CACHED_LINE_ROWS,
    CACHED_EXCERPT,
    CACHED_MPI,
    CACHED_DEVICES,
    CACHED_NCCL,
    CACHED_IO_TIMES,
    CACHED_GRAPH,
    CACHED_PATH,
    CACHED_DELAY_COSTS,
    CACHED_BASELINE,
    CACHED_STEPS,
    CACHED_KINDS
};

// An array that can only be read.
#define LIST(type)         \
    struct {               \
        const type *items; \
        size_t count;      \
    }

struct profile {
    const struct settings *settings;
    struct run run;
    struct filter *filters;
    LIST(struct profile_part) parts;
    LIST(struct known_function) functions; // 0 is none
    LIST(struct scope) scopes;
    struct profile_cache *cache;
    bool has_mpi;
    bool ends_stacks_at_mpi; // so that its spinning shows under the call that waits
    bool skips_io_rates;     // which take a pass over the events
    bool omits_minor_rows;   // of the tree, which are then only counted
};

// Sums the events in one pass, on all cores. Free it even on failure.
MUST_USE struct error *profile_load(struct profile *profile, const struct run *run,
                                    const struct settings *settings);
// The same pass also feeds the consumer that `also` makes, unless that is NULL. When it is called,
// the profile's parts have only their captures and filters.
typedef struct pass_consumer profile_consumer(const struct profile *profile);
MUST_USE struct error *profile_load_with(struct profile *profile, const struct run *run,
                                         const struct settings *settings, profile_consumer *also);
// For stacks and lines alone. Tallies and files stay those of the whole run, which is much quicker.
MUST_USE struct error *profile_load_stacks(struct profile *profile, const struct run *run,
                                           const struct settings *settings);
void profile_free(struct profile *profile);

// NULL until it has been kept. `release` frees it with the profile. One thread at a time uses
// these.
void *profile_cached(const struct profile *profile, enum cached kind);
void *profile_keep(const struct profile *profile, enum cached kind, void *result,
                   void (*release)(void *));

// Whether `ends_stacks_at_mpi` makes a difference.
bool profile_cuts_stacks(const struct profile *profile);

// Whether the tally is of calls that have no slice, and that belong in the rows. They have no
// thread and no time.
bool profile_counts_unsliced(const struct profile *profile, const struct profile_part *part,
                             const struct tally_item *tally);

static inline const struct node_total *part_node(const struct profile_part *part, uint64_t id)
{
    return &part->totals.nodes.items[id];
}

uint64_t profile_fact(const struct profile *profile, const char *name);
// How long the track was recorded inside the time range.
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
    const struct weight_total *weight;
    const struct track_totals *track;
    id_vec frames;    // of the part's catalog, outermost first
    id_vec functions; // of the profile, likewise
};

void profile_each_stack(const struct profile *profile,
                        void (*take)(void *context, const struct weighted_stack *), void *context);
