// The counters of a rocpd database.
#pragma once
#include "export/rocpd/writer.h"

// For an EVENT_COUNTER.
void rocpd_add_reading(struct rocpd_writer *writer, const struct event *event);
