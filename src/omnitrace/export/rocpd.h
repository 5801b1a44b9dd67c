// A rocpd database with the regions, samples and counters that the settings ask for.
#pragma once
#include "omnitrace/analysis/run.h"

// The file appears whole or not at all. Its folders are created.
MUST_USE struct error *omni_rocpd_write(const char *path, const struct omni_run *run,
                                        uint32_t group);
