// Walks a capture's tracks, a few at a time: each open location takes a buffer and a descriptor.
#pragma once
#include "export/otf2/trace.h"

// Both are for the trace's present capture. All captures are counted before the first is written.
void otf2_count_messages(struct otf2_trace *trace);
void otf2_write_events(struct otf2_trace *trace);
