// What the agent exports for the sources that are libraries of their own. These may use libc.
#pragma once
#include "wire/record.h"

#define BRIDGED __attribute__((visibility("default")))

enum span_kind {
    SPAN_REGION = 1,
    SPAN_SHARE,
    SPAN_WORKSHARE,
    SPAN_TASK,
    SPAN_SYNCHRONIZATION,
    SPAN_KERNEL,
    SPAN_COPY,
};

// `amount_name` may be NULL. See span_push for `kind`.
BRIDGED void kymo_source_push(unsigned kind, enum name_category category, const char *name,
                              const char *amount_name, uint64_t amount);
BRIDGED void kymo_source_pop(unsigned kind);
BRIDGED void kymo_source_instant(enum name_category category, const char *name,
                                 const char *amount_name, uint64_t amount);
// The folder of the agent, and of those libraries, with a slash at its end and `name` after it.
void bridge_library_path(char *path, size_t size, const char *name);
