// The names that Omnitrace gives to kymo's counters, and which of them its settings ask for.
#pragma once
#include "omnitrace/analysis/run.h"

struct omni_counter_name {
    char *title; // NULL if it is left out
    const char *unit, *category;
    double scale;
    bool is_polled;
};

struct omni_counter_name omni_counter_name_of(const struct omni_settings *settings,
                                              const struct omni_part *part, uint32_t counter);
// Whether polls count at that time of the capture.
bool omni_is_polling(const struct omni_settings *settings, const struct omni_part *part,
                     uint64_t ns);

#define OMNI_NETWORK_EVENT "net:::"
// kymo's counter for one of PAPI's network events, such as net:::eth0:rx:byte, or NULL.
char *omni_counter_of_network_event(const char *event);
