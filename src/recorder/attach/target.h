// What /proc tells about a process that kymo is to attach to. None of this touches it.
#pragma once
#include "base/error.h"
#include "recorder/process/procfs.h"

// Says why attaching cannot work, and what to do about it.
MUST_USE struct error *attach_check(int pid, const char *agent_path);

// The threads that have not ended.
id_vec target_threads(int pid);
proc_mapping_vec target_maps(int pid);
const struct proc_mapping *target_library(const proc_mapping_vec *maps, const char *prefix,
                                          const char *other_prefix);
bool target_has_own_pid_namespace(int pid);

// Why ptrace was denied.
struct error *target_explain_refusal(int pid);
// Refuses a thread that is under any seccomp filter besides those that kymo itself runs under.
MUST_USE struct error *target_check_seccomp(int pid, int tid);
