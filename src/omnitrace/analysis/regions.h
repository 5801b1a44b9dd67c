// Replays a capture as the regions and samples that Omnitrace would have had.
#pragma once
#include "capture/event.h"
#include "omnitrace/analysis/run.h"
#include "omnitrace/settings/components.h"

// The user library marks the start and stop of tracing with instants whose names begin with the
// first. It gives a region the second as an argument if the region has a category of its own.
#define OMNI_CONTROL_PREFIX "omnitrace."
#define OMNI_CATEGORY_ARGUMENT "omnitrace.category"

// Names are strings of the capture's catalog.
struct omni_region {
    uint32_t track, label, category;
    uint32_t function; // only as it closes; 0 for a thread as a whole
    uint64_t ns;
    struct bytes arguments;
    bool is_resumed; // another piece of a call that has begun already
};

struct omni_sample {
    const struct event *event;
    uint32_t track;
    uint64_t ns, wall_ns, cpu_ns;
    id_vec frames, labels; // outermost first
};

struct omni_sink {
    void (*open)(void *context, const struct omni_region *region);
    // With a value for each series.
    void (*close)(void *context, const struct omni_region *region, const double *values);
    void (*sample)(void *context, const struct omni_sample *sample);
    // Counters, details, instants and operations. The last two have a region's names, or are left
    // out.
    void (*other)(void *context, const struct event *event, const struct omni_region *names);
    void *context;
};

void omni_replay(const struct omni_run *run, const struct omni_part *part, uint32_t group,
                 const series_vec *series, struct omni_sink sink);
