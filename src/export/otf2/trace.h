// All that the parts of the OTF2 export share.
#pragma once
#include "export/otf2/messages.h"
#include "export/otf2/metrics.h"

// Where a track's events go.
struct otf2_place {
    bool is_placed;
    bool is_in_job; // its process is the one that stands for its rank
    uint32_t node, group;
    uint32_t location; // of a thread
    uint32_t recorder; // the track that takes its events: a thread's and a queue's are their own
};

struct otf2_trace {
    struct otf2_archive archive;
    struct otf2_contexts contexts;
    struct otf2_messages messages;
    struct otf2_metrics metrics;
    // Of the archive's present capture.
    const struct filter *filter;
    const struct otf2_place *places; // by track
    struct map device_nodes, device_groups;
};
