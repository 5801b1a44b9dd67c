// Tells threads that are stuck, or that others are stuck on, from those that only wait for work.
#pragma once
#include "capture/sums/totals.h"

// The keys are tracks. The caller frees the map.
struct map stuck_threads(const struct catalog *catalog, const struct totals *totals);
