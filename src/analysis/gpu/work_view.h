// Kernels, copies and ranges by name.
#pragma once
#include "analysis/summaries/profile.h"

// The first rows of the view `gpu`, but summed over all devices.
void view_work_of_all_devices(const struct profile *profile, struct table *table);
