#include "export/otf2/metrics.h"

// Classes and instances share their numbers. Each instance is preceded by a class of its own, so
// that its number is known before all the counters are.
static OTF2_MetricRef class_of(size_t instance)
{
    return 2 * (OTF2_MetricRef)instance;
}

OTF2_MetricRef otf2_metrics_add(struct otf2_metrics *metrics, struct otf2_archive *archive,
                                uint32_t counter, struct otf2_metric metric)
{
    const struct catalog *catalog = &archive->capture->catalog;
    const struct counter_item *item = counter_at(catalog, counter);
    uint32_t name = otf2_string(archive, catalog_text(catalog, item->name)),
             unit = otf2_string(archive, catalog_text(catalog, item->unit));
    uint64_t member = map_get(&metrics->members, key_pair(name, unit));
    if (!member) {
        map_put(&metrics->members, key_pair(name, unit), member = metrics->members.count + 1);
        OTF2_DEFINE(archive, MetricMember, (uint32_t)member - 1, name, name, OTF2_METRIC_TYPE_OTHER,
                    item->holds ? OTF2_METRIC_ABSOLUTE_NEXT : OTF2_METRIC_ABSOLUTE_POINT,
                    OTF2_TYPE_DOUBLE, OTF2_BASE_DECIMAL, 0, unit);
    }
    metric.member = (uint32_t)member - 1;
    VEC_PUSH(metrics->instances, metric);
    return class_of(metrics->instances.count - 1) + 1;
}

void otf2_metrics_define(struct otf2_metrics *metrics, struct otf2_archive *archive)
{
    VEC_EACH (metric, metrics->instances) {
        OTF2_MetricRef id = class_of((size_t)(metric - metrics->instances.items));
        OTF2_DEFINE(archive, MetricClass, id, 1, &metric->member, OTF2_METRIC_ASYNCHRONOUS,
                    OTF2_RECORDER_KIND_ABSTRACT);
        OTF2_DEFINE(archive, MetricInstance, id + 1, id, metric->recorder, metric->scope_kind,
                    metric->scope);
    }
}

void otf2_metrics_free(struct otf2_metrics *metrics)
{
    map_free(&metrics->members);
    VEC_FREE(metrics->instances);
}
