// Puts the agent into a process that is already running.
#pragma once
#include "base/error.h"
#include "wire/session.h"

// Changes nothing. Says why it cannot be done, and what to do about it.
MUST_USE struct error *attach_check(int pid, const char *agent_path);
// The recorder must be listening. All threads stand still while the process is planned and patched.
MUST_USE struct error *attach_agent(int pid, const char *agent_path, const struct ticket *ticket);
