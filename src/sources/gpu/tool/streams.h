// The calls of HIP and CUDA, whose tracers report each call's start and end with its arguments and
// a *correlation* number, and later the device's work with that number.
#pragma once
#include "sources/gpu/tool/device.h"
#include "sources/gpu/tool/work.h"

#define NO_MIGRATIONS_NOTE "unified memory's page faults and migrations were not recorded: %s"

struct stream_api {
    enum name_category category;
    const char *name;
    // In HIP's older layout, a pointer to a pointer is followed by a copy of its target.
    bool copies_targets;
    // The tracer came late, so memory that it does not know need not be pageable.
    bool missed_allocations;
    // For a note, if the program allocates managed memory. NULL if the tracer reports migrations.
    const char *why_no_migrations;
    // By the number that the program selects it with. Either may be NULL. Its calls are hidden.
    const struct device *(*device_numbered)(int number);
};

// For a tracer that tells each call's context: before its start and before its end. Otherwise each
// device is one context, and the calls that select a device are followed. `device` may be NULL.
void stream_use_context(uint64_t context, const struct device *device);

// `name` must last for ever, and have its suffix if it is for per-thread streams. `arguments` may
// be NULL.
void stream_call_begin(const struct stream_api *api, const char *name, const void *arguments,
                       uint64_t correlation);
// `status` is NULL if the tracer does not tell it. `flush`, if there is one, asks the vendor for
// its records; it is called now and then after a wait. `finish` is called at exit.
void stream_call_end(const int *status, void (*flush)(void), void (*finish)(void));
// While it is set, this thread's calls are our own.
void streams_hide_calls(bool hides);

// A launch may have any number of records, as that of a graph has.
void stream_report(struct source_operation operation, uint64_t correlation, uint64_t start_ns,
                   struct few_arguments *arguments);
// A kernel with which the runtime carries out a copy or a fill. It is recorded as that, with the
// direction and the bytes of its call.
void stream_report_blit(struct source_operation operation, uint64_t correlation, uint64_t start_ns);
// These count as lost: a record without times, and those that the tracer had no room for.
void stream_report_untimed(uint64_t correlation);
void stream_report_dropped(uint64_t count);
// How many kernels have had no record yet. Copies are left out, since some never get one.
uint64_t streams_work_due(void);
