// The work of one queue of a device. A location's events nest, so work that overlaps goes into
// further locations.
#pragma once
#include "export/otf2/trace.h"

struct otf2_queue {
    VEC(struct queue_row) rows;
};

void otf2_queue_add(struct otf2_queue *queue, struct otf2_trace *trace, const struct event *event);
void otf2_queue_end(struct otf2_queue *queue, struct otf2_trace *trace);
