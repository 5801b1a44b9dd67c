// Reads the progress points of causal profiling: those of the program, and those of --progress.
#pragma once
#include "recorder/process/process.h"
#include "wire/causal.h"

// Times are virtual: see wire/causal.h.
struct point_reading {
    uint64_t visits;
    uint64_t visit_ticks;   // when the last one was
    uint64_t latency_ticks; // of all so far
};

struct known_point {
    enum point_kind kind;
    uint32_t function;
    const struct progress_point *shared; // NULL for --progress
    const char *place;                   // for --progress
    id_vec counts;                       // its probes
    bool is_polled;                      // its visits come without their time
    struct point_reading now, at_start;
    uint64_t visited_ns;
};

struct progress {
    struct sink *out;
    struct processes *processes;
    struct module_table *modules;
    struct wire_names *names;
    struct probes *probes;

    struct causal_page *page;
    VEC(struct known_point) points;
    size_t shared_count, probed_files;
    uint64_t virtual_ticks; // of the last reading
};

// The caller has set the pointers to the other parts.
void progress_begin(struct progress *progress, struct causal_page *page);
void progress_read(struct progress *progress);
// The point that experiments go by, of those that were visited after `since_ns`; or NULL.
struct known_point *progress_best(const struct progress *progress, uint64_t since_ns);
// Notes what went wrong with the points.
void progress_end(struct progress *progress);

static inline bool point_is_latency(const struct known_point *point)
{
    return point->kind == POINT_REQUESTS || point->kind == POINT_REGION;
}
