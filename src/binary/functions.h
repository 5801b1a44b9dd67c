// Drafts the patches for a run of neighbouring functions.
#pragma once
#include "binary/plan_draft.h"
#include "binary/survey.h"
#include "settings/settings.h"

struct assignment {
    const struct survey *survey;
    const struct settings *settings; // NULL if nothing is chosen
    const char *module_name;
    struct bitmap line_starts; // where a debugger may put breakpoints; may be empty
    struct bitmap counted;     // if not empty, only blocks that hold one of these get probes
    // For each range.
    bool *hooked, *chosen;
    const char **reasons; // set for a chosen function that gets no probes
};

// Runs of ranges that do not overlap may be drafted at the same time.
void functions_draft(const struct assignment *work, uint32_t first, uint32_t end,
                     struct plan_draft *draft);
