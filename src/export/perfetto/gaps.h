// The times for which the trace lacks events, as a track of their own.
#pragma once
#include "export/perfetto/trace.h"

// After the capture's tracks have been described. It writes nothing if there are none.
void trace_write_gaps(struct trace *trace, const struct capture *capture);
