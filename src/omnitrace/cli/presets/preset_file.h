// The JSON form of a preset, in which settings lie in sections.
#pragma once
#include "omnitrace/cli/invocation.h"

struct preset {
    char *name, *category, *description;
    struct omni_settings settings;
};

// Fills in all but the name.
MUST_USE struct error *preset_file_read(struct preset *preset, struct omni_invocation *invocation,
                                        const char *path);
// Writes the settings that the invocation has. "-" is standard output.
MUST_USE struct error *preset_file_write(const struct omni_invocation *invocation, const char *name,
                                         const char *path);
