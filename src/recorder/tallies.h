// Copies the totals that a process keeps in its arena into the catalog.
#pragma once
#include "recorder/state.h"

// Those that it says have changed.
void tallies_take(struct recorder *recorder, struct process *process);
// When it has ended: all, since it may have been killed before it could say so.
void tallies_take_last(struct recorder *recorder, struct process *process);
