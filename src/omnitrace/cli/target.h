// What the binaries of a program say about how to record it.
#pragma once
#include "omnitrace/settings/settings.h"

struct target {
    char *built_in; // the settings in its rewritten modules
    bool uses_barriers, uses_user_library;
    bool switches_tracing; // it calls both the user library's start and its stop functions
};

// A command that cannot be found or read says nothing.
void target_inspect(struct target *target, const char *command, const struct omni_product *product);
void target_free(struct target *target);
