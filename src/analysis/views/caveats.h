// What a view has to say about its own figures: that they were not measured, or that they are of
// more than the report's window.
#pragma once
#include "analysis/views/views.h"

#define WHOLE_RUN_COLUMN "whole_run"

// Empties the cells that would show 0 for what was not measured, and adds WHOLE_RUN_COLUMN if the
// filters do not narrow some row.
void caveats_apply(const struct view *view, const struct profile *profile, struct table *table);
// The option with which the view's subject was not recorded, or NULL.
const char *caveat_switched_off(const struct view *view, const struct profile *profile);

// Whether any capture has them.
bool profile_has_samples(const struct profile *profile);
bool profile_has_blocked_time(const struct profile *profile);
