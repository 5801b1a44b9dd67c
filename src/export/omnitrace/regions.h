// Replays a capture as the regions and samples that Omnitrace would have had.
#pragma once
#include "capture/event.h"
#include "export/omnitrace/components.h"
#include "export/omnitrace/run.h"

// Its user library leaves these instants, and gives regions of other categories this argument.
#define OMNI_SWITCH_PREFIX "omnitrace."
#define OMNI_CATEGORY_ARGUMENT "omnitrace.category"

// Names are strings of the capture's catalog.
struct omni_region {
    uint32_t track, label, category;
    uint64_t ns;
    struct bytes arguments;
    bool is_resumed; // another piece of a call that has begun already
};

struct omni_sample {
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
