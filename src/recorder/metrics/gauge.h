// Counters that the recorder reads itself. A gauge gives an event only when its value changes.
#pragma once
#include "recorder/core/sink.h"

struct gauge {
    uint32_t counter; // in the catalog; 0 until its first value
    double value;
};

struct gauge_kind {
    const char *name, *unit;
};

// True if the caller is to emit `event`, which then has all but its time.
bool gauge_set(struct sink *out, struct gauge *gauge, uint32_t track, struct gauge_kind kind,
               double value, struct event *event);

// The gauges on the system's track, by name.
struct system_gauges *system_gauges_new(struct sink *out);
void system_gauges_free(struct system_gauges *gauges);

// With `from_zero`, the gauge counts from its first value.
void system_gauge_set(struct system_gauges *gauges, const char *name, const char *unit,
                      double value, bool from_zero);
