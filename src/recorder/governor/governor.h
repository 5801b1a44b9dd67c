// Keeps what tracing costs a process under the cap, by switching off its busiest probes.
//
// Each process has a token bucket. It earns credit in proportion to its own CPU time, and spends it
// on events: in the probe, in the recorder, and later in the summary and export. What hooks,
// samples and other events cost is taken off first. In debt, it loses the functions that have fired
// most.
#pragma once
#include "recorder/process/process.h"

// How much tracing a process image can still afford.
struct budget {
    double credit_ns;
    uint64_t cpu_ns;                   // the process's, at the last check
    uint64_t events;                   // since then
    uint64_t other_ns;                 // what all but probes have cost since then
    double recent_ns, recent_other_ns; // its own work of late, and that cost meanwhile
    double window_ns;                  // of its own work, during which `hits` were counted
    VEC(uint32_t) hits;                // by unit
    id_vec hit_units;                  // those with hits
    struct map demoted;                // by unit
};

struct probes;

struct governor {
    struct sink *out;
    struct probes *probes;
    uint64_t probe_events,
        probe_drain_ns; // of all processes, and the CPU time that reading them took
};

struct governor *governor_new(struct sink *out, struct probes *probes);
void governor_free(struct governor *governor);

// The process's budget, with room in `hits` for every unit so far.
struct budget *governor_budget(const struct governor *governor, struct process *process);

static ALWAYS_INLINE void budget_count(struct budget *budget, uint32_t unit)
{
    if (UNLIKELY(!budget->hits.items[unit]++))
        VEC_PUSH(budget->hit_units, unit);
}

// Counts a probe that took the agent's slow path.
void governor_count_slow(struct governor *governor, struct process *process, uint32_t unit);
// For what the process has cost besides its probes.
void governor_charge(struct process *process, uint64_t ns, uint64_t other_events);
// Charges the events since the last call, and switches off probes if the process is in debt.
void governor_check(struct governor *governor, struct process *process);
// Puts into the catalog what the recording has cost so far outside the program.
void governor_store_costs(const struct governor *governor);
void governor_end_image(struct process *process);
