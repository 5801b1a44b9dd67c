// The file formats that a run can be exported as.
#pragma once
#include <stdio.h>

#include "analysis/summaries/profile.h"

struct export_request {
    const struct run *run;
    const struct settings *settings;
    FILE *out;
    const char *path;        // of the new file behind `out`; NULL if that is a pipe or the like.
                             // otf2 has no `out`, and gets the path that the user gave
    uint64_t budget_bytes;   // 0: nothing may be left out. Otherwise `out` must be a regular file
    char *remark;            // the result: what was left out, or NULL. The caller frees it
    struct profile *profile; // NULL until an exporter asks for it
    bool shows_all_views;    // so that loading the profile reads all that they need
};

// Loads it once, however many exporters the request is given to.
MUST_USE struct error *export_request_profile(struct export_request *request,
                                              const struct profile **profile);
void export_request_free(struct export_request *request);

// X(name, the file written beside a capture, description)
#define EXPORTERS(X)                                                                \
    X(perfetto, "trace.pftrace", "a timeline for ui.perfetto.dev")                  \
    X(html, "report.html", "the report for a browser")                              \
    X(sqlite, "run.sqlite", "every view and event, for SQL")                        \
    X(rocpd, "rocpd.db", "the events, for the tools of AMD's ROCm")                 \
    X(otf2, "otf2/traces.otf2", "the events, for Vampir and Scalasca")              \
    X(pprof, "profile.pb.gz", "stacks with their CPU and blocked time, for pprof")  \
    X(folded, "stacks.folded", "stacks with their CPU time, for flame graph tools") \
    X(gpu_folded, "gpu.folded", "the same for the kernels that they launch")        \
    X(sdlprof, NULL, "the calls on files, as sdlprof logs them")                    \
    X(coz, "profile.coz", "causal experiments, for Coz's viewer")                   \
    X(lcov, "coverage.info", "coverage, for genhtml")

#define EXPORTER_DECLARATION(name, ...) \
    MUST_USE struct error *export_##name(struct export_request *request);
EXPORTERS(EXPORTER_DECLARATION)

struct exporter {
    const char *name, *file_name, *description;
    struct error *(*write)(struct export_request *request);
    bool compares_nodes; // for a registered one: what exporter_needs_aligned_clocks answers
};
typedef VEC(const struct exporter *) exporter_vec;

// The built-in formats and then the registered ones. The list ends with an empty entry.
extern const struct exporter *const exporters;

// Adds a format that code above this folder writes. For the start of the program only.
void exporter_register(struct exporter exporter);

MUST_USE struct error *exporter_find(const char *name, const struct exporter **exporter);
// Adds those that --export names.
MUST_USE struct error *exporters_chosen(const struct settings *settings, exporter_vec *list);
// Whether it compares the times of different nodes, and so needs clocks_align.
bool exporter_needs_aligned_clocks(const struct exporter *exporter);
bool exporter_shows_all_views(const struct exporter *exporter);
// The file appears whole or not at all.
MUST_USE struct error *exporter_write(const struct exporter *exporter,
                                      struct export_request *request, const char *path);
// The same for a log. A second time in this process replaces what the first one added.
MUST_USE struct error *exporter_append(const struct exporter *exporter,
                                       struct export_request *request, const char *path);

// For an exporter whose library writes only to a path. It gets that of an empty file.
MUST_USE struct error *export_through_path(struct export_request *request,
                                           struct error *(*write)(struct export_request *request,
                                                                  const char *path));

char *sdlprof_log_path(const struct export_request *request, const char *run_folder);
