// Translates Omnitrace's settings into kymo's.
#pragma once
#include "omnitrace/cli/invocation.h"
#include "omnitrace/cli/target.h"
#include "settings/settings.h"

// Sets in `out` all that Omnitrace's settings decide, but for the folder. What this machine cannot
// record is warned of, and switched off in the invocation's settings too.
MUST_USE struct error *omni_translate_settings(struct omni_invocation *invocation,
                                               const struct target *target, struct settings *out);
