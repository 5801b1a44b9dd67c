// Copies the totals of files into the catalog, and charts the bandwidth that they add up to.
#pragma once
#include "recorder/state.h"

// Whether the path filters let it through. `path` is a string of the catalog.
bool file_is_wanted(struct recorder *recorder, uint64_t path);

// `id` is 0 the first time. Gives the item, or 0 if there is none for it. The sites in `values`
// are stacks of the catalog by now, and the times nanoseconds.
uint32_t file_totals_store(struct recorder *recorder, struct process *process, uint32_t id,
                           uint32_t path, const uint64_t values[FILE_VALUES]);
void file_totals_free(struct recorder *recorder);
