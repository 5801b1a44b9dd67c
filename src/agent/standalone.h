// Starts a recorder for a program that was not started by `kymo run`.
#pragma once
#include "agent/session.h"

// Sets agent.endpoint. The recorder is no child of the program, and raises no SIGCHLD in it.
bool standalone_start_recorder(char *const *env);
