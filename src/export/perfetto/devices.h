// The work of devices, and its links to the calls that launch and await it.
//
// By correlation, work is a render stage and the viewer joins the ids. With flows it is an ordinary
// slice, and each wait needs a flow of its own; so the waits for each id are counted beforehand.
#pragma once
#include "export/perfetto/trace.h"

void devices_begin(struct trace *trace, struct capture *capture);
void devices_write_operation(struct trace *trace, const struct event *event);
// Inside a track event.
void devices_write_links(struct trace *trace, struct bytes arguments);
void devices_end(struct trace *trace);
