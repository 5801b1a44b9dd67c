// Turns the settings into the options that each agent gets, and chooses what triggers samples.
#pragma once
#include "base/error.h"
#include "recorder/core/timebase.h"
#include "settings/settings.h"
#include "wire/session.h"

// Sets `*warning`, which the caller frees, if sampling cannot be as asked.
struct agent_options agent_options_choose(const struct settings *settings,
                                          const struct timebase *time, char **warning);
// Fails if Python is traced and the patterns do not fit.
MUST_USE struct error *agent_options_pack_filters(const struct settings *settings,
                                                  struct agent_options *options);

uint64_t kernel_tick_ns(void);
// 0 if perf events can trigger samples, or else the error number.
int perf_trigger_error(void);
