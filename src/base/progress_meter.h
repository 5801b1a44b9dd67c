// How far long work has come. Work can nest, and go on in several threads: the share is that of the
// work that began first, and the name that of the work that has just advanced.
#pragma once
#include "bare/compiler.h"

struct progress_meter {
    const char *name; // such as "reading events"; NULL if only the work inside has one
    uint64_t total, done;
};

// `watcher` is called by one thread at a time, and with no name when all work has ended.
void meter_watch(void (*watcher)(const char *name, double share));

// It may not move until it has ended. Work with a total of 0 does not count.
void meter_begin(struct progress_meter *progress, const char *name, uint64_t total);
void meter_advance(struct progress_meter *progress, uint64_t amount);
void meter_end(struct progress_meter *progress);

#define SCOPED_PROGRESS(variable, name, total)                          \
    __attribute__((cleanup(meter_end))) struct progress_meter variable; \
    meter_begin(&(variable), name, total)
