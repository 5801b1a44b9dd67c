// The file formats that a run can be exported as.
#pragma once
#include <stdio.h>

#include "analysis/profile.h"

struct export_job {
    capture_vec *run;
    const struct settings *settings;
    FILE *out;
    uint64_t budget_bytes;   // 0: nothing may be left out. Otherwise `out` must be a regular file
    char *remark;            // the result: what was left out, or NULL. The caller frees it
    struct profile *profile; // NULL until an exporter asks for it
};

// Loads it once, however many exporters the job is given to.
MUST_USE struct error *export_job_profile(struct export_job *job, const struct profile **profile);
void export_job_free(struct export_job *job);

// X(name, the file written beside a capture, description)
#define EXPORTERS(X)                                                                 \
    X(perfetto, "trace.pftrace", "a timeline for ui.perfetto.dev")                   \
    X(html, "report.html", "the report for a browser")                               \
    X(sqlite, "run.sqlite", "every view and event, for SQL")                         \
    X(pprof, "profile.pb.gz", "stacks with their CPU and blocked time, for pprof")   \
    X(folded, "stacks.folded", "stacks with their CPU time, for flame graph tools")  \
    X(timemory, "timemory.json", "call trees as Omnitrace writes them, for hatchet") \
    X(sdlprof, NULL, "the calls on files, as sdlprof logs them")                     \
    X(coz, "profile.coz", "causal experiments, for Coz's viewer")                    \
    X(lcov, "coverage.info", "coverage, for genhtml")

#define EXPORTER_DECLARATION(name, ...) \
    MUST_USE struct error *export_##name(struct export_job *job);
EXPORTERS(EXPORTER_DECLARATION)

struct exporter {
    const char *name, *file_name, *description;
    struct error *(*write)(struct export_job *job);
};

// The list ends with an empty entry.
extern const struct exporter exporters[];

MUST_USE struct error *exporter_find(const char *name, const struct exporter **exporter);
// The file appears whole or not at all.
MUST_USE struct error *exporter_write(const struct exporter *exporter, struct export_job *job,
                                      const char *path);
// The same for a log. A second time in this process replaces what the first one added.
MUST_USE struct error *exporter_append(const struct exporter *exporter, struct export_job *job,
                                       const char *path);

char *sdlprof_log_path(const struct export_job *job, const char *run_folder);
