#include "binary/selection.h"

#include "bare/text.h"
#include "binary/code_search.h"
#include "binary/debug_file.h"
#include "binary/elf_dynamic.h"
#include "binary/names.h"

// clang-format off
#define EACH_LIST(X) \
    X(function_include) X(function_exclude) X(function_restrict) \
    X(module_include) X(module_exclude) X(module_restrict) X(called_by) X(caller_include)
// clang-format on

static const struct judge *delegate;

void selection_delegate(const struct judge *judge)
{
    delegate = judge;
}

void selection_begin(struct selection *selection, const struct settings *settings)
{
    *selection = (struct selection){settings, delegate};
#define COMPILE(list) error_free(patterns_compile(&selection->list, &settings->list));
    EACH_LIST(COMPILE)
}

void selection_free(struct selection *selection)
{
#define FREE(list) patterns_free(&selection->list);
    EACH_LIST(FREE)
}

static bool names_module(const patterns *list, const struct candidate *module)
{
    return patterns_match(list, module->name) ||
           patterns_match(list, text_base_name(module->image->path));
}

static bool takes_whole_module(const struct selection *selection, const struct candidate *module)
{
    return (module->is_main && !selection->module_restrict.count) ||
           names_module(&selection->module_include, module) ||
           names_module(&selection->module_restrict, module);
}

static bool may_hold_progress(const text_vec *places, const struct candidate *module)
{
    SCOPED_MEMORY uint64_t *addresses = NEW_ARRAY(uint64_t, places->count);
    elf_find_exports(module->image, (const char **)places->items, places->count, addresses);
    bool may = module->is_main || elf_section(module->image, ".symtab");
    for (size_t i = 0; i < places->count; i++)
        may |= addresses[i] || text_after(places->items[i], module->name);
    return may;
}

bool selection_takes_module(const struct selection *selection, const struct candidate *module)
{
    if (selection->judge)
        return selection->judge->takes_module(selection->judge, module);
    // There the patterns are the scope of the experiments.
    if (selection->settings->causal)
        return selection->settings->progress.count &&
               may_hold_progress(&selection->settings->progress, module);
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
    return selection->judge || selection->called_by.count || selection->caller_include.count;
}

bool selection_needs_sources(const struct selection *selection)
{
    return selection->judge || selection->module_include.count || selection->module_exclude.count ||
           selection->module_restrict.count;
}

struct choosing {
    const struct selection *selection;
    const struct candidate *module;
    const struct survey *survey;
    struct source_map *sources;
    source_frame_vec frames;
    bool *called; // by a function that --called-by names
};

static bool names_symbol(const patterns *list, const char *symbol)
{
    SCOPED_MEMORY char *full = name_readable(symbol);
    if (patterns_match(list, full))
        return true;
    SCOPED_MEMORY char *bare = name_without_parameters(symbol);
    return patterns_match(list, bare);
}

static bool names_function(const struct candidate *module, const patterns *list,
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
static number_vec callees_of(const struct survey *survey, uint32_t function)
{
    number_vec callees = {0};
    for (uint32_t part = function; part != NO_RANGE; part = survey->facts[part].next_part) {
        VEC_EACH (callee, survey->facts[part].callees)
            VEC_PUSH(callees, *callee);
        VEC_EACH (edge, survey->facts[part].edges)
            if (!edge->table)
                VEC_PUSH(callees, edge->target);
    }
    return callees;
}

static void mark_callees(struct choosing *choosing, uint32_t function)
{
    const struct code_map *map = choosing->survey->map;
    number_vec callees = callees_of(choosing->survey, function);
    choosing->called[function] = true;
    VEC_EACH (address, callees) {
        // A library calls its own public functions through the PLT.
        const char *symbol = code_map_plt_symbol(map, *address);
        VEC_EACH (range, map->ranges)
            if (symbol ? strcmp(range->symbol, symbol) == 0 : range->start == *address)
                choosing->called[survey_index(choosing->survey, range)] = true;
    }
    VEC_FREE(callees);
}

bool selection_calls_any(const struct survey *survey, const struct candidate *module,
                         const patterns *list, uint32_t function)
{
    if (!list->count)
        return false;
    const struct code_map *map = survey->map;
    number_vec callees = callees_of(survey, function);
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
    const struct survey *survey = choosing->survey;
    uint64_t instructions = 0, bytes = 0;
    for (uint32_t part = function; part != NO_RANGE; part = survey->facts[part].next_part) {
        instructions += survey->facts[part].instructions;
        bytes += survey->map->ranges.items[part].end - survey->map->ranges.items[part].start;
    }
    if (instructions < choosing->selection->settings->min_instructions)
        return "below --min-instructions";
    return bytes < choosing->selection->settings->min_size ? "below --min-size" : NULL;
}

static bool holds_progress(const struct choosing *choosing, uint32_t function)
{
    const struct survey *survey = choosing->survey;
    const struct code_range *range = &survey->map->ranges.items[function];
    source_row_vec rows = {0};
    bool holds = false;
    VEC_EACH (place, choosing->selection->settings->progress) {
        if (!place_is_line(*place))
            holds |=
                place_names_function(*place, range->symbol, choosing->module->name, range->start);
        else if (!rows.count)
            source_rows_between(choosing->sources, range->start, range->end, &rows);
        VEC_EACH (row, rows)
            holds |= place_names_line(*place, row->file, row->line);
    }
    VEC_FREE(rows);
    return holds;
}

static const char *reason_against(struct choosing *choosing, uint32_t function, bool whole_module)
{
    const struct selection *selection = choosing->selection;
    const struct code_range *range = &choosing->survey->map->ranges.items[function];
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
        selection_calls_any(choosing->survey, choosing->module, &selection->caller_include,
                            function))
        return NULL;
    if (selection->function_restrict.count &&
        !names_function(choosing->module, &selection->function_restrict, range))
        return "not matched by -R";
    if (selection->called_by.count && !choosing->called[function])
        return "not reached by --called-by";
    return reason_by_size(choosing, function);
}

void selection_choose(const struct selection *selection, const struct candidate *module,
                      const struct survey *survey, struct source_map *sources, const char **reasons)
{
    if (selection->judge) {
        selection->judge->choose(selection->judge, module, survey, sources, reasons);
        return;
    }
    size_t count = survey->map->ranges.count;
    struct choosing choosing = {selection, module, survey, sources,
                                .called = NEW_ARRAY(bool, count)};
    for (uint32_t i = 0; i < count; i++)
        if (!survey->facts[i].is_part &&
            names_function(module, &selection->called_by, &survey->map->ranges.items[i]))
            mark_callees(&choosing, i);
    bool whole_module = takes_whole_module(selection, module);
    for (uint32_t i = 0; i < count; i++)
        if (!survey->facts[i].is_part)
            reasons[i] = reason_against(&choosing, i, whole_module);
    free(choosing.called);
    VEC_FREE(choosing.frames);
}
