// Turns a stretch of a block into events. Probes and bare regions come by the million, and are
// taken in runs; all other records go to records.h one by one.
#pragma once
#include "recorder/records.h"

// False at a record that makes no sense.
bool runs_take(struct recorder *recorder, struct process *process,
               const struct record_origin *origin, const struct record *at,
               const struct record *end);
