// Counters as metrics. Those of a process or node are recorded by one of its threads, since
// Scalasca reads no trace that has a location of metrics.
#pragma once
#include "export/otf2/archive.h"

struct otf2_metric {
    uint32_t member, recorder;
    OTF2_MetricScope scope_kind;
    uint64_t scope;
};

struct otf2_metrics {
    struct map members; // by name and unit, from 1
    VEC(struct otf2_metric) instances;
};

// Adds a counter of the present capture. `metric` needs no member.
OTF2_MetricRef otf2_metrics_add(struct otf2_metrics *metrics, struct otf2_archive *archive,
                                uint32_t counter, struct otf2_metric metric);
// After the locations.
void otf2_metrics_define(struct otf2_metrics *metrics, struct otf2_archive *archive);
void otf2_metrics_free(struct otf2_metrics *metrics);
