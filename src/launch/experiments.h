// Runs a command with causal experiments, as often as --runs says, into one folder.
#pragma once
#include "launch/launch.h"

// Adjusts the settings for experiments, and refuses those that would distort them.
MUST_USE struct error *launch_experiments(struct launch *launch);
