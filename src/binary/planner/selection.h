// Chooses the modules and functions to probe, as the settings say.
#pragma once
#include "base/patterns.h"
#include "binary/planner/code_scan.h"
#include "binary/symbols/source_map.h"
#include "settings/settings.h"

struct selection {
    const struct settings *settings;
    const struct selector *selector;
    patterns function_include, function_exclude, function_restrict;
    patterns module_include, module_exclude, module_restrict;
    patterns called_by, caller_include;
};

struct target_module {
    const struct elf_image *image;
    const char *name; // as the loader knows it, without its folder
    bool is_main;
};

// Rules that stand in for those of the settings. They answer as the functions below do.
struct selector {
    bool (*takes_module)(const struct selector *selector, const struct target_module *module);
    void (*choose)(const struct selector *selector, const struct target_module *module,
                   const struct code_scan *scan, struct source_map *sources, const char **reasons);
};

// The patterns were checked when the settings were read.
void selection_begin(struct selection *selection, const struct settings *settings);
void selection_free(struct selection *selection);

// Whether any of its functions may be chosen.
bool selection_takes_module(const struct selection *selection, const struct target_module *module);
// Whether it is searched for a place of --progress.
bool selection_may_hold_linespec(const struct target_module *module, const char *spec);
bool selection_needs_callees(const struct selection *selection);
bool selection_needs_sources(const struct selection *selection);

// For each range that begins a function, sets why it is left out, or NULL.
void selection_choose(const struct selection *selection, const struct target_module *module,
                      const struct code_scan *scan, struct source_map *sources,
                      const char **reasons);
// Directly, or by a tail call.
bool selection_calls_any(const struct code_scan *scan, const struct target_module *module,
                         const patterns *list, uint32_t function);
