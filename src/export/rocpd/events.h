// Replays a capture into a rocpd database.
#pragma once
#include "export/rocpd/writer.h"

// As ROCm Systems Profiler names it. A source that it lacks keeps its own name.
const char *rocpd_category(const struct catalog *catalog, const struct function_item *function);
// Adds the events of those tracks of the writer's capture.
void rocpd_add_events(struct rocpd_writer *writer, const bool *tracks);
