// Keeps a trace file within a size. How well a trace compresses is known only once it is written,
// so one that comes out too large is written again with less.
#pragma once
#include "export/perfetto/trace.h"

// What stays when not everything fits.
enum trace_keeps {
    KEEP_LONGEST, // the longest slices and a share of the points, from the whole run
    KEEP_START,   // everything up to some time
    KEEP_END,     // everything from some time on
};

struct size_limit {
    double bytes; // 0: none
    enum trace_keeps keeps;
    uint64_t events; // of the run, to guess whether it fits; for KEEP_LONGEST
};

// What one attempt leaves out.
struct trace_cut {
    struct thinning thinning;
    double kept_share; // of the run's time
    enum trace_keeps keeps;
};

#define TRACE_UNCUT ((struct trace_cut){.thinning.point_step = 1, .kept_share = 1})

// Writes all packets of the trace. It may be called many times.
struct trace_writer {
    void (*write)(void *context, struct packets *packets, struct trace_cut *cut);
    void *context;
};

// With a limit, `out` must be a regular file. Sets `cut` to what the file lacks.
MUST_USE struct error *trace_write_within(FILE *out, struct size_limit limit,
                                          struct trace_writer writer, struct trace_cut *cut);
// Narrows the filter's time range to the part of the capture that is kept.
void trace_cut_apply(const struct trace_cut *cut, const struct capture *capture,
                     struct filter *filter);
// Tells the user which slices and points were left out. NULL if none were; the caller frees it.
char *trace_cut_describe_thinning(const struct trace_cut *cut);
