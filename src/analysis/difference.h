// What changed between two runs, in absolute time.
#pragma once
#include "analysis/profile.h"

// The first two rows are the run's wall time and CPU time.
enum { DIFFERENCE_WALL, DIFFERENCE_CPU };

void difference_make(const struct profile *old, const struct profile *new, struct table *table);
