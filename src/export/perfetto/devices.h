// The work of devices, and its links to the calls that launch and await it.
//
// With --gpu-links correlation, work is a render stage and the viewer joins the ids. With flows it
// is an ordinary slice, from which one flow leads to each wait that it ends.
#pragma once
#include "export/perfetto/trace.h"

void devices_begin(struct trace *trace, const struct capture *capture);
void devices_write_operation(struct trace *trace, const struct event *event);
// Adds a call's launches and waits to the track event that is being written.
void devices_write_links(struct trace *trace, struct bytes arguments);
void devices_end(struct trace *trace);
