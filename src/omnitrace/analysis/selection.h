// SELECTED_REGIONS: the times at which a process has a range with one of those names.
#pragma once
#include "omnitrace/analysis/run.h"

// Fills the `selected` of the part's processes. Track 0 gets those of all.
void omni_selection_find(struct omni_part *part, const char *names);
// For a track of the machine's, whether any process has such a range.
bool omni_selection_holds(const struct omni_part *part, uint32_t track, uint64_t ns);
