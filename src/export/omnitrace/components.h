// What timemory calls components: the things that a profile measures.
#pragma once
#include "export/omnitrace/settings.h"

enum component_source { FROM_REGIONS, FROM_SAMPLES, FROM_DEVICES, COMPONENT_SOURCES };
enum component_unit { UNIT_TIME, UNIT_MEMORY, UNIT_PERCENT, UNIT_COUNT };
enum component_way {
    BY_CLOCK,
    BY_TRIPS,
    BY_AMOUNT, // the sum of a thread's readings
    BY_SHARE,  // that, over the time that passed
    BY_CHANGE, // of a polled counter of the process
    BY_LEVEL,  // that counter at the end
};

struct component {
    const char *ids;  // the first is its own
    const char *stem; // "" if that is the id
    enum component_source source;
    enum component_unit unit;
    enum component_way way;
    const char *metric;   // what --metrics must name for it
    const char *readings; // by the names that captures have; NULL for the counters of PAPI_EVENTS
    const char *description;
};

// The list ends with an empty entry.
extern const struct component components[];

// One measured value. Most components have one.
struct series {
    const struct component *component;
    char *label, *reading;
};
typedef VEC(struct series) series_vec;

#define MOST_SERIES 48

const struct component *component_find(const char *id);
char *component_id(const struct component *component);
char *component_stem(const struct component *component);
// kymo's name for a counter that is named as in PAPI_EVENTS.
char *counter_from_papi(const char *event);

// Those that the settings ask for. A component's are side by side.
series_vec series_choose(const struct omni_settings *settings, enum component_source source);
void series_free(series_vec *series);

struct unit {
    const char *name; // NULL if the settings name none that is known
    double size;      // in nanoseconds or bytes
};
struct unit unit_of(const struct omni_settings *settings, enum component_unit kind);
