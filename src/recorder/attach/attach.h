// Puts the agent into a process that is already running.
#pragma once
#include "base/error.h"
#include "wire/session.h"

// The recorder must be listening. All threads stand still while the process is planned and patched.
MUST_USE struct error *attach_agent(int pid, const char *agent_path,
                                    const struct endpoint *endpoint);
// After that, at the start of each window: has the Python calls that are under way reported.
MUST_USE struct error *attach_python(int pid, const char *agent_path);
