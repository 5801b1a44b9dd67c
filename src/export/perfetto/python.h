// Rows below a thread for what Python made it wait for: the GIL, the collector, the callbacks of an
// event loop, and start-up.
#pragma once
#include "export/perfetto/trace.h"

struct python_rows;

struct python_rows *python_rows_begin(struct trace *trace);
// Takes the events of all tracks, also of those that are left out: one may hold the GIL.
void python_rows_take(struct python_rows *rows, const struct event *event);
// Takes samples and blocked time in the order in which they began.
void python_rows_chart(struct python_rows *rows, const struct event *event);
void python_rows_end(struct python_rows *rows);
