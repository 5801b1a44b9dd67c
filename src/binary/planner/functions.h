// Plans the patches for a batch of neighbouring functions.
#pragma once
#include "binary/planner/code_scan.h"
#include "binary/planner/plan_builder.h"
#include "settings/settings.h"

struct patch_choices {
    const struct code_scan *scan;
    const struct settings *settings; // NULL if nothing is chosen
    const char *module_name;
    struct bitmap line_starts; // where a debugger may put breakpoints; may be empty
    struct bitmap counted;     // if not empty, only blocks that hold one of these get probes
    // For each range.
    bool *hooked, *chosen;
    const char **reasons; // set for a chosen function that gets no probes
};

// Batches that do not overlap may be planned at the same time.
void functions_plan(const struct patch_choices *work, uint32_t first, uint32_t end,
                    struct plan_builder *builder);
