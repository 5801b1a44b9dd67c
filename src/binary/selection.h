// Chooses the modules and functions to probe, as the settings say.
#pragma once
#include "base/patterns.h"
#include "binary/source_map.h"
#include "binary/survey.h"
#include "settings/settings.h"

struct selection {
    const struct settings *settings;
    const struct judge *judge;
    patterns function_include, function_exclude, function_restrict;
    patterns module_include, module_exclude, module_restrict;
    patterns called_by, caller_include;
};

struct candidate {
    const struct elf_image *image;
    const char *name; // as the loader knows it, without its folder
    bool is_main;
};

// Rules that stand in for those of the settings. They answer as the functions below do.
struct judge {
    bool (*takes_module)(const struct judge *judge, const struct candidate *module);
    void (*choose)(const struct judge *judge, const struct candidate *module,
                   const struct survey *survey, struct source_map *sources, const char **reasons);
};

// For every selection that begins afterwards, in this process and the recorders that it starts.
void selection_delegate(const struct judge *judge);
// The patterns were checked when the settings were read.
void selection_begin(struct selection *selection, const struct settings *settings);
void selection_free(struct selection *selection);

// Whether any of its functions may be chosen.
bool selection_takes_module(const struct selection *selection, const struct candidate *module);
bool selection_needs_callees(const struct selection *selection);
bool selection_needs_sources(const struct selection *selection);

// For each range that begins a function, sets why it is left out, or NULL.
void selection_choose(const struct selection *selection, const struct candidate *module,
                      const struct survey *survey, struct source_map *sources,
                      const char **reasons);
// Directly, or by a tail call.
bool selection_calls_any(const struct survey *survey, const struct candidate *module,
                         const patterns *list, uint32_t function);
