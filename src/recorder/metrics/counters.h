// Turns the names of counters and metrics into what the agent needs to read them.
//
// A counter is a perf event, named as by perf, by a PAPI preset, as rHEX, or as by libpfm4.
#pragma once
#include "base/error.h"
#include "settings/settings.h"
#include "wire/session.h"

// Fails for a name that is unknown, or that this machine cannot count.
MUST_USE struct error *counters_choose(const struct settings *settings,
                                       struct agent_options *options);

// Lists the counters that this machine can count.
void counters_list(void (*take)(void *context, const char *name, const char *description),
                   void *context);
// NULL if the processor's own events can be counted, or else why not.
const char *counters_hardware_problem(void);
