// The calls of HIP and CUDA, whose tracers report each call's start and end with its arguments and
// a *correlation* number, and later the device's work with that number.
#pragma once
#include "sources/gpu/tool/work.h"

struct stream_api {
    enum name_category category;
    const char *name;
    // In HIP's older layout, a pointer to a pointer is followed by a copy of its target.
    bool copies_targets;
};

// `name` must last for ever. `arguments` may be NULL.
void stream_call_begin(const struct stream_api *api, const char *name, const void *arguments,
                       uint64_t correlation);
// `status` is NULL if the tracer does not tell it. `flush`, if there is one, asks the vendor for
// its records; it is called now and then after a wait. `finish` is called at exit.
void stream_call_end(const int *status, void (*flush)(void), void (*finish)(void));

void stream_report(struct source_operation operation, uint64_t correlation, uint64_t start_ns,
                   struct few_arguments *arguments);
// While it is set, this thread's calls are our own.
void streams_hide_calls(bool hides);
