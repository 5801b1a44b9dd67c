#include "binary/planner/selection.h"

#include "bare/text.h"
#include "binary/elf/debug_file.h"
#include "binary/symbols/linespec.h"
#include "binary/symbols/names.h"

// clang-format off
#define EACH_LIST(X) \
    X(function_include) X(function_exclude) X(function_restrict) \
    X(module_include) X(module_exclude) X(module_restrict) X(called_by) X(caller_include)
// clang-format on

void selection_begin(struct selection *selection, const struct settings *settings)
{
    *selection = (struct selection){.settings = settings, .selector = settings->selector};
#define COMPILE(list) error_free(patterns_compile(&selection->list, &settings->list));
    EACH_LIST(COMPILE)
}

void selection_free(struct selection *selection)
{
#define FREE(list) patterns_free(&selection->list);
    EACH_LIST(FREE)
}

static bool names_module(const patterns *list, const struct target_module *module)
{
    return patterns_match(list, module->name) ||
           patterns_match(list, text_base_name(module->image->path));
}

static bool takes_whole_module(const struct selection *selection,
                               const struct target_module *module)
{
    return (module->is_main && !selection->module_restrict.count) ||
           names_module(&selection->module_include, module) ||
           names_module(&selection->module_restrict, module);
}

bool selection_may_hold_linespec(const struct target_module *module, const char *spec)
{
    if (module->is_main || text_after(spec, module->name))
        return true;
    if (linespec_is_line(spec))
        return elf_section(module->image, ".symtab");
    number_vec addresses = {0};
    linespec_find_functions(spec, module->image, &addresses);
    bool holds = addresses.count;
    VEC_FREE(addresses);
    return holds;
}

static bool may_hold_progress(const text_vec *specs, const struct target_module *module)
{
    VEC_EACH (spec, *specs)
        if (selection_may_hold_linespec(module, *spec))
            return true;
    return false;
}

bool selection_takes_module(const struct selection *selection, const struct target_module *module)
{
    if (selection->selector)
        return selection->selector->takes_module(selection->selector, module);
    // There the patterns are the scope of the experiments.
    if (selection->settings->causal)
        return may_hold_progress(&selection->settings->progress, module);
    if (!settings_want_probes(selection->settings) ||
        names_module(&selection->module_exclude, module))
        return false;
    // Of the libraries, only those with DWARF inside are searched for source files: the user's own.
    bool by_source = (selection->module_include.count || selection->module_restrict.count) &&
                     (module->is_main || elf_has_dwarf(module->image));
    return by_source || takes_whole_module(selection, module);
}

bool selection_needs_callees(const struct selection *selection)
{
    return selection->selector || selection->called_by.count || selection->caller_include.count;
}

bool selection_needs_sources(const struct selection *selection)
{
    return selection->selector || selection->module_include.count ||
           selection->module_exclude.count || selection->module_restrict.count;
}

struct choosing {
    const struct selection *selection;
    const struct target_module *module;
    const struct code_scan *scan;
    struct source_map *sources;
    source_frame_vec frames;
    bool *called; // by a function that --called-by names
    number_vec progress_addresses;
};

static bool names_symbol(const patterns *list, const char *symbol)
{
    SCOPED_MEMORY char *full = name_readable(symbol);
    if (patterns_match(list, full))
        return true;
    SCOPED_MEMORY char *bare = name_without_parameters(symbol);
    return patterns_match(list, bare);
}

static bool names_function(const struct target_module *module, const patterns *list,
                           const struct code_range *range)
{
    if (!list->count)
        return false;
    SCOPED_MEMORY char *made_up =
        *range->symbol ? NULL : name_by_address(module->name, range->start);
    return made_up ? patterns_match(list, made_up) : names_symbol(list, range->symbol);
}

static bool names_source(struct choosing *choosing, const patterns *list,
                         const struct code_range *range)
{
    const char *unit = list->count ? source_unit_at(choosing->sources, range->start) : NULL;
    if (!unit)
        return false;
    source_frames_at(choosing->sources, range->start, &choosing->frames);
    const char *files[] = {unit, choosing->frames.items[0].function_file};
    for (size_t i = 0; i < COUNT_OF(files); i++)
        if (files[i] &&
            (patterns_match(list, files[i]) || patterns_match(list, text_base_name(files[i]))))
            return true;
    return false;
}

// The targets of its calls and tail calls.
static number_vec callees_of(const struct code_scan *scan, uint32_t function)
{
    number_vec callees = {0};
    for (uint32_t part = function; part != NO_RANGE; part = scan->info[part].next_part) {
        VEC_EACH (callee, scan->info[part].callees)
            VEC_PUSH(callees, *callee);
        VEC_EACH (edge, scan->info[part].edges)
            if (!edge->table)
                VEC_PUSH(callees, edge->target);
    }
    return callees;
}

static void mark_callees(struct choosing *choosing, uint32_t function)
{
    const struct code_map *map = choosing->scan->map;
    number_vec callees = callees_of(choosing->scan, function);
    choosing->called[function] = true;
    VEC_EACH (address, callees) {
        // A library calls its own public functions through the PLT.
        const char *symbol = code_map_plt_symbol(map, *address);
        VEC_EACH (range, map->ranges)
            if (symbol ? strcmp(range->symbol, symbol) == 0 : range->start == *address)
                choosing->called[code_scan_index(choosing->scan, range)] = true;
    }
    VEC_FREE(callees);
}

bool selection_calls_any(const struct code_scan *scan, const struct target_module *module,
                         const patterns *list, uint32_t function)
{
    if (!list->count)
        return false;
    const struct code_map *map = scan->map;
    number_vec callees = callees_of(scan, function);
    bool found = false;
    VEC_EACH (address, callees) {
        const char *symbol = code_map_plt_symbol(map, *address);
        const struct code_range *range = code_map_find(map, *address);
        found = found ||
                (symbol ? names_symbol(list, symbol)
                        : range && range->start == *address && names_function(module, list, range));
    }
    VEC_FREE(callees);
    return found;
}

static const char *reason_by_size(const struct choosing *choosing, uint32_t function)
{
    const struct code_scan *scan = choosing->scan;
    uint64_t instructions = 0, bytes = 0;
    for (uint32_t part = function; part != NO_RANGE; part = scan->info[part].next_part) {
        instructions += scan->info[part].instructions;
        bytes += scan->map->ranges.items[part].end - scan->map->ranges.items[part].start;
    }
    if (instructions < choosing->selection->settings->min_instructions)
        return "below --min-instructions";
    return bytes < choosing->selection->settings->min_size ? "below --min-size" : NULL;
}

static bool holds_progress(const struct choosing *choosing, uint32_t function)
{
    const struct code_scan *scan = choosing->scan;
    const struct code_range *range = &scan->map->ranges.items[function];
    source_row_vec rows = {0};
    bool holds = false;
    VEC_EACH (address, choosing->progress_addresses)
        holds |= *address == range->start;
    VEC_EACH (spec, choosing->selection->settings->progress) {
        if (!linespec_is_line(*spec))
            holds |=
                linespec_names_function(*spec, range->symbol, choosing->module->name, range->start);
        else if (!rows.count)
            source_rows_between(choosing->sources, range->start, range->end, &rows);
        VEC_EACH (row, rows)
            holds |= linespec_names_line(*spec, row->file, row->line);
    }
    VEC_FREE(rows);
    return holds;
}

static const char *reason_against(struct choosing *choosing, uint32_t function, bool whole_module)
{
    const struct selection *selection = choosing->selection;
    const struct code_range *range = &choosing->scan->map->ranges.items[function];
    if (selection->settings->causal)
        return holds_progress(choosing, function) ? NULL : "not named by --progress";
    if (!whole_module && !names_source(choosing, &selection->module_include, range) &&
        !names_source(choosing, &selection->module_restrict, range))
        return selection->module_restrict.count ? "not matched by -MR" : "not matched by -MI";
    if (names_source(choosing, &selection->module_exclude, range))
        return "excluded by -ME";
    if (names_function(choosing->module, &selection->function_exclude, range))
        return "excluded by -E";
    if (names_function(choosing->module, &selection->function_include, range) ||
        selection_calls_any(choosing->scan, choosing->module, &selection->caller_include, function))
        return NULL;
    if (selection->function_restrict.count &&
        !names_function(choosing->module, &selection->function_restrict, range))
        return "not matched by -R";
    if (selection->called_by.count && !choosing->called[function])
        return "not reached by --called-by";
    return reason_by_size(choosing, function);
}

void selection_choose(const struct selection *selection, const struct target_module *module,
                      const struct code_scan *scan, struct source_map *sources,
                      const char **reasons)
{
    if (selection->selector) {
        selection->selector->choose(selection->selector, module, scan, sources, reasons);
        return;
    }
    size_t count = scan->map->ranges.count;
    struct choosing choosing = {.selection = selection,
                                .module = module,
                                .scan = scan,
                                .sources = sources,
                                .called = NEW_ARRAY(bool, count)};
    for (uint32_t i = 0; i < count; i++)
        if (!scan->info[i].is_part &&
            names_function(module, &selection->called_by, &scan->map->ranges.items[i]))
            mark_callees(&choosing, i);
    VEC_EACH (spec, selection->settings->progress)
        linespec_find_functions(*spec, module->image, &choosing.progress_addresses);
    bool whole_module = takes_whole_module(selection, module);
    for (uint32_t i = 0; i < count; i++)
        if (!scan->info[i].is_part)
            reasons[i] = reason_against(&choosing, i, whole_module);
    free(choosing.called);
    VEC_FREE(choosing.progress_addresses);
    VEC_FREE(choosing.frames);
}
