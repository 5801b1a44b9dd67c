#include "omnitrace/analysis/counters.h"
#include "omnitrace/analysis/labels.h"
#include "omnitrace/export/trace.h"

#define LEFT_OUT UINT64_MAX

struct renamed_counter {
    uint64_t uuid;
    double scale, total;
    bool is_polled;
};

static struct renamed_counter *describe(struct omni_counters *counters, uint64_t key,
                                        uint64_t track, const char *title, const char *unit,
                                        double scale)
{
    struct trace *trace = counters->trace;
    VEC_PUSH(counters->renamed, {.uuid = trace->packets->uuids++, .scale = scale});
    map_put(&counters->tracks, key, counters->renamed.count);
    trace_describe_counter(trace, VEC_LAST(counters->renamed).uuid, trace->first_uuid + track,
                           title, unit);
    return &VEC_LAST(counters->renamed);
}

static void describe_counter(struct omni_counters *counters, uint32_t id)
{
    uint64_t owner = counter_at(counters->trace->catalog, id)->track;
    const struct track_item *track = track_at(counters->trace->catalog, owner);
    uint64_t process = track->kind == TRACK_THREAD    ? track->parent
                       : track->kind == TRACK_PROCESS ? owner
                                                      : counters->first_process;
    struct omni_counter_name name = omni_counter_name_of(counters->settings, counters->part, id);
    map_put(&counters->tracks, id, LEFT_OUT);
    if (name.title)
        describe(counters, id, process, name.title, name.unit, name.scale)->is_polled =
            name.is_polled;
    free(name.title);
}

void omni_counters_take(struct omni_counters *counters, const struct event *event)
{
    if (!map_get(&counters->tracks, event->id))
        describe_counter(counters, event->id);
    uint64_t index = map_get(&counters->tracks, event->id);
    const struct renamed_counter *counter =
        index == LEFT_OUT ? NULL : &counters->renamed.items[index - 1];
    if (counter &&
        (!counter->is_polled || omni_is_polling(counters->settings, counters->part, event->ns)))
        trace_write_value(counters->trace, counter->uuid, event->ns,
                          double_from_bits(event->value) * counter->scale);
}

void omni_counters_add_bytes(struct omni_counters *counters, const char *name, uint32_t thread,
                             uint64_t ns, uint64_t bytes)
{
    uint64_t process = track_at(counters->trace->catalog, thread)->parent,
             key = (hash_bytes(name, strlen(name)) + process) | UINT64_C(1) << 63,
             index = map_get(&counters->tracks, key);
    if (!bytes || (!index && !omni_category_is_on(counters->settings, "comm_data")))
        return;
    struct renamed_counter *counter = index ? &counters->renamed.items[index - 1]
                                            : describe(counters, key, process, name, "bytes", 1);
    trace_write_value(counters->trace, counter->uuid, ns, counter->total += (double)bytes);
}

void omni_counters_free(struct omni_counters *counters)
{
    map_free(&counters->tracks);
    VEC_FREE(counters->renamed);
}
