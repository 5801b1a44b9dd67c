// Reads the machine's counters: network interfaces, clock frequencies and GPUs.
#pragma once
#include "recorder/core/sink.h"

struct control;
struct module_table;

struct system_metrics *system_metrics_new(struct sink *out, struct control *control,
                                          struct module_table *modules);
void system_metrics_free(struct system_metrics *system);

void system_metrics_read(struct system_metrics *system);
// The last reading. Also tells the user if no GPU was found to match the settings.
void system_metrics_end(struct system_metrics *system);
