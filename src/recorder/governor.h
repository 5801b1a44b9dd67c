// Keeps what tracing costs a process under the cap, by switching off its busiest probes.
//
// A process earns credit in proportion to its own work and spends it on events, the recorder's
// share and the summary's and export's included. In debt, it loses the functions that fired most of
// late.
#pragma once
#include "recorder/state.h"

// `hits` must reach the unit.
static ALWAYS_INLINE void allowance_count(struct allowance *allowance, uint32_t unit)
{
    if (UNLIKELY(!allowance->hits.items[unit]++))
        VEC_PUSH(allowance->hit_units, unit);
}

// For a probe that took the agent's slow path.
void allowance_count_slow(struct recorder *recorder, struct allowance *allowance, uint32_t unit);
void allowance_free(struct allowance *allowance);

void governor_check(struct recorder *recorder, struct process *process);
