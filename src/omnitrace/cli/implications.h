// What the settings imply for each other, and which of them kymo cannot follow.
#pragma once
#include "omnitrace/cli/invocation.h"

// Says what has no effect, and what kymo does instead.
void implications_warn(const struct omni_invocation *invocation);
// Turns the mode and the successor's settings into the switches that recording and writing read.
void implications_apply(struct omni_settings *settings);
