// Records what Omnitrace's settings ask for, with Omnitrace's files as the results.
#pragma once
#include "launch/standalone.h"
#include "omnitrace/cli/invocation.h"
#include "omnitrace/cli/target.h"

// The probes that omnitrace-instrument asks for.
struct omni_probes {
    const struct selector *selector;
    unsigned coverage; // as the setting has it
    bool has_loops;
};

// Runs the invocation's command, and sets its status. `probes` may be NULL.
MUST_USE struct error *omni_record_command(struct omni_invocation *invocation,
                                           const struct target *target,
                                           const struct omni_probes *probes);
MUST_USE struct error *omni_record_process(struct omni_invocation *invocation,
                                           const struct target *target,
                                           const struct omni_probes *probes, int pid);
MUST_USE struct error *omni_record_standalone(struct omni_invocation *invocation,
                                              const struct target *target,
                                              const struct standalone *standalone);
// Writes a copy of the binary at `path`, which records itself with the settings in `built_in`.
MUST_USE struct error *omni_rewrite(const struct omni_probes *probes, const char *path,
                                    const char *copy, const char *built_in);
