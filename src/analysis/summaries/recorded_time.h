// The times that a report is about: within its range, and outside the pauses of its processes.
#pragma once
#include "analysis/summaries/profile.h"
#include "capture/detail/calendar.h"

// On the run's clock, sorted and apart. The caller frees them.
stretch_vec profile_recorded_times(const struct profile *profile);
