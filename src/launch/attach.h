// Records a job that is already running, until a signal, the end of --duration, or its own end.
#pragma once
#include "launch/job/processes.h"
#include "launch/launch.h"

MUST_USE struct error *launch_parse_pid(const char *text, int *pid);
// Whether the agent can be loaded into that process. It changes nothing.
MUST_USE struct error *launch_check_attach(int pid);
// These return once the results are written. Under a launcher, a node's job may be empty.
MUST_USE struct error *launch_attach(const struct launch *launch, int pid);
MUST_USE struct error *launch_attach_job(const struct launch *launch, const struct job *job);
