// What timemory calls components: the things that a profile measures.
#pragma once
#include "omnitrace/settings/settings.h"

enum component_source { FROM_REGIONS, FROM_SAMPLES, FROM_DEVICES, COMPONENT_SOURCES };
enum component_unit { UNIT_TIME, UNIT_MEMORY, UNIT_PERCENT, UNIT_COUNT };
// How a value is worked out for one call.
enum component_method {
    BY_CLOCK,  // the time that passed
    BY_TRIPS,  // 1
    BY_AMOUNT, // the sum of a thread's readings
    BY_SHARE,  // that sum, in percent of the time that passed
    BY_CHANGE, // the change of a polled counter of the process
    BY_LEVEL,  // that counter's value at the end
};

struct component {
    const char *ids;  // its name, then its aliases
    const char *stem; // of its files; "" if that is its name
    enum component_source source;
    enum component_unit unit;
    enum component_method method;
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

// Room for every component at once, and for more counters than a processor has.
#define MOST_SERIES 48

const struct component *component_find(const char *id);
char *component_id(const struct component *component);
char *component_stem(const struct component *component);
// kymo's name for a counter that is named as in PAPI_EVENTS.
char *counter_from_papi(const char *event);

// The series that the settings ask for. Those of one component are adjacent.
series_vec series_choose(const struct omni_settings *settings, enum component_source source);
void series_free(series_vec *series);

struct unit {
    const char *name; // NULL if the settings name none that is known
    double size;      // in nanoseconds or bytes
};
struct unit unit_of(const struct omni_settings *settings, enum component_unit kind);
