// Has kymo record what Omnitrace's settings ask for.
#pragma once
#include "cli/compat/job.h"

// Of ranges of speed-ups that name none.
#define SPEEDUP_STEP 5

// What the binaries of a program say about it.
struct target {
    char *built_in;
    bool uses_barriers, uses_user_library, switches_tracing;
};

// A command that cannot be found or read says nothing.
void target_inspect(struct target *target, const char *command, const struct omni_brand *brand);
void target_free(struct target *target);

// kymo's flags for the job's settings. It also has the results delivered as Omnitrace's files.
MUST_USE struct error *record_prepare(struct job *job, const struct target *target,
                                      text_vec *flags);
// Runs one of kymo's commands with `flags`, and then the operands.
MUST_USE struct error *record_invoke(struct job *job, struct error *(*command)(struct invocation *),
                                     unsigned scope, const text_vec *flags,
                                     const text_vec *operands, const char *built_in);
// Runs the job's command, as its settings say. `more_flags` may be NULL.
MUST_USE struct error *record_command(struct job *job, const struct target *target,
                                      const text_vec *more_flags);
