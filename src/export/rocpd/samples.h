// The sampled stacks of a rocpd database. As in AMD's own, each frame is a region.
#pragma once
#include "analysis/waits/wait_order.h"
#include "export/rocpd/writer.h"

struct rocpd_samples {
    struct rocpd_writer *writer;
    struct sampled_thread *sampled; // by track
    struct wait_order order;
    id_vec functions;
    text_vec descriptions; // of sampled functions, as JSON
    bool skips_inlined;
};

// For the writer's present capture. It may not move until it has ended.
void rocpd_samples_begin(struct rocpd_samples *samples, struct rocpd_writer *writer);
// For an EVENT_SAMPLE or EVENT_BLOCKED.
void rocpd_samples_take(struct rocpd_samples *samples, const struct event *event);
void rocpd_samples_end(struct rocpd_samples *samples);
