#include "recorder/metrics/gauge.h"

struct system_gauge {
    struct gauge gauge;
    double first;
};

struct system_gauges {
    struct sink *out;
    VEC(struct system_gauge) list;
    struct map by_name; // indexes, plus one
};

struct system_gauges *system_gauges_new(struct sink *out)
{
    struct system_gauges *gauges = NEW(struct system_gauges);
    *gauges = (struct system_gauges){.out = out};
    return gauges;
}

bool gauge_set(struct sink *out, struct gauge *gauge, uint32_t track, struct gauge_kind kind,
               double value, struct event *event)
{
    struct catalog *catalog = out->catalog;
    if (!out->settings->process_sampling_freq || out->paused_since_ticks ||
        (gauge->counter && gauge->value == value) || track_is_shared(out, track))
        return false;
    if (!gauge->counter)
        gauge->counter =
            counter_add(catalog, (struct counter_item){.track = track,
                                                       .name = catalog_string(catalog, kind.name),
                                                       .unit = catalog_string(catalog, kind.unit),
                                                       .holds = 1});
    gauge->value = value;
    event->kind = EVENT_COUNTER;
    event->id = gauge->counter;
    event->value = double_bits(value);
    return true;
}

void system_gauge_set(struct system_gauges *gauges, const char *name, const char *unit,
                      double value, bool from_zero)
{
    uint64_t key = hash_bytes(name, strlen(name)), index = map_get(&gauges->by_name, key);
    if (!index) {
        VEC_PUSH(gauges->list, {.first = from_zero ? value : 0});
        map_put(&gauges->by_name, key, index = gauges->list.count);
    }
    struct system_gauge *gauge = &gauges->list.items[index - 1];
    struct event event = {.ns = sink_now_ns(gauges->out)};
    if (gauge_set(gauges->out, &gauge->gauge, gauges->out->system_track,
                  (struct gauge_kind){.name = name, .unit = unit}, value - gauge->first, &event))
        stream_emit(&gauges->out->writer, gauges->out->system_stream, &event);
}

void system_gauges_free(struct system_gauges *gauges)
{
    VEC_FREE(gauges->list);
    map_free(&gauges->by_name);
    free(gauges);
}
