#include "binary/planner.h"

#include "bare/text.h"
#include "base/parallel.h"
#include "binary/code_search.h"
#include "binary/debug_file.h"
#include "binary/elf_dynamic.h"
#include "binary/functions.h"
#include "binary/subject_sources.h"

#define RANGES_PER_TASK ((size_t)256)

struct planning {
    const struct plan_order *order;
    struct code_map map;
    struct survey survey;
    struct assignment work;
    struct plan_draft *drafts; // one for each task
};

const char *planner_objection(const struct elf_image *image)
{
    if (elf_relocates_code(image))
        return "the loader writes into its code (it was built without -fPIC)";
    if (elf_section(image, ".gopclntab") || elf_section(image, ".note.go.buildid"))
        return "Go's runtime must know every code address";
    return text_after(elf_soname(image), "ld-linux") ? "it is the dynamic loader" : NULL;
}

bool planner_probes(const struct plan_order *order)
{
    return order->selection && selection_takes_module(order->selection, &order->module) &&
           !planner_objection(order->module.image);
}

static void plan_task(void *context, size_t task)
{
    const struct planning *planning = context;
    size_t end = MIN((task + 1) * RANGES_PER_TASK, planning->map.ranges.count);
    functions_draft(&planning->work, (uint32_t)(task * RANGES_PER_TASK), (uint32_t)end,
                    &planning->drafts[task]);
}

static uint64_t *find_hooks(struct planning *planning)
{
    const struct plan_order *order = planning->order;
    SCOPED_MEMORY const char **names = NEW_ARRAY(const char *, order->hook_count);
    uint64_t *addresses = NEW_ARRAY(uint64_t, order->hook_count);
    for (size_t i = 0; i < order->hook_count; i++)
        names[i] = order->hooks[i].name;
    elf_find_exports(order->module.image, names, order->hook_count, addresses);
    for (size_t i = 0; i < order->hook_count; i++) {
        const struct code_range *range = code_map_find(&planning->map, addresses[i]);
        if (order->hooks[i].replace && range && range->start == addresses[i])
            planning->work.hooked[range - planning->map.ranges.items] = true;
    }
    return addresses;
}

// Puts the hooks in the order of the request. Of several names for one function, the first gets it.
static void answer_hooks(struct plan_draft *whole, const struct plan_order *order,
                         const uint64_t *addresses, const bool *traced)
{
    __typeof__(whole->hooks) placed = whole->hooks;
    whole->hooks = (__typeof__(placed)){0};
    for (size_t i = 0; i < order->hook_count; i++) {
        struct plan_hook answer = {addresses[i]};
        VEC_EACH (hook, placed) {
            if (order->hooks[i].replace && hook->address == addresses[i] && hook->slot_offset) {
                answer = *hook;
                hook->slot_offset = 0;
            }
        }
        answer.is_traced = traced[i];
        VEC_PUSH(whole->hooks, answer);
    }
    VEC_FREE(placed);
}

static void report_verdicts(const struct planning *planning)
{
    for (uint32_t i = 0; planning->order->take_verdict && i < planning->map.ranges.count; i++) {
        const struct code_range *range = &planning->map.ranges.items[i];
        struct verdict verdict = {range->symbol, range->start, 0, planning->work.reasons[i],
                                  planning->work.chosen[i]};
        if (planning->survey.facts[i].is_part)
            continue;
        for (uint32_t part = i; part != NO_RANGE; part = planning->survey.facts[part].next_part)
            verdict.bytes +=
                planning->map.ranges.items[part].end - planning->map.ranges.items[part].start;
        planning->order->take_verdict(planning->order->context, &verdict);
    }
}

static uint32_t choose(struct planning *planning, struct source_map *sources)
{
    uint32_t found = 0;
    selection_choose(planning->order->selection, &planning->order->module, &planning->survey,
                     sources, planning->work.reasons);
    for (size_t i = 0; i < planning->map.ranges.count; i++)
        found += planning->work.chosen[i] =
            !planning->survey.facts[i].is_part && !planning->work.reasons[i];
    return found;
}

// Gives a flag for each hook: whether it stands in for probes.
static bool *yield_to_hooks(struct planning *planning, const uint64_t *addresses, uint32_t *patched)
{
    const struct plan_order *order = planning->order;
    bool *traced = NEW_ARRAY(bool, order->hook_count);
    for (size_t i = 0; i < order->hook_count; i++) {
        const struct code_range *range = code_map_find(&planning->map, addresses[i]);
        bool *chosen = range ? &planning->work.chosen[range - planning->map.ranges.items] : NULL;
        if (order->hooks[i].reports && chosen && *chosen && !planning->work.settings->coverage) {
            traced[i] = true;
            *chosen = false;
            ++*patched;
        }
    }
    return traced;
}

static void find_line_starts(struct planning *planning, struct source_map *sources)
{
    source_row_vec rows = {0};
    planning->work.line_starts =
        bitmap_over(planning->survey.entered.start,
                    planning->survey.entered.start + planning->survey.entered.size);
    VEC_EACH (range, planning->map.ranges) {
        rows.count = 0;
        source_rows_between(sources, range->start, range->end, &rows);
        VEC_EACH (row, rows)
            if (row <= rows.items + 1 || row->line != row[-1].line)
                bitmap_add(&planning->work.line_starts, row->address);
    }
    VEC_FREE(rows);
}

static void find_progress_lines(struct planning *planning, struct source_map *sources)
{
    source_row_vec rows = {0};
    planning->work.counted =
        bitmap_over(planning->survey.entered.start,
                    planning->survey.entered.start + planning->survey.entered.size);
    VEC_EACH (range, planning->map.ranges)
        if (planning->work.chosen[range - planning->map.ranges.items])
            source_rows_between(sources, range->start, range->end, &rows);
    VEC_EACH (row, rows)
        VEC_EACH (place, planning->work.settings->progress)
            if (place_names_line(*place, row->file, row->line))
                bitmap_add(&planning->work.counted, row->address);
    VEC_FREE(rows);
}

static void draft_all(struct planning *planning, struct plan_draft *whole, bool in_parallel)
{
    size_t tasks = (planning->map.ranges.count + RANGES_PER_TASK - 1) / RANGES_PER_TASK;
    planning->drafts = NEW_ARRAY(struct plan_draft, tasks);
    parallel_for(in_parallel ? tasks : 0, plan_task, planning);
    for (size_t task = 0; task < tasks; task++) {
        if (!in_parallel)
            plan_task(planning, task);
        plan_draft_append(whole, &planning->drafts[task]);
        plan_draft_free(&planning->drafts[task]);
    }
    free(planning->drafts);
}

void planner_plan(const struct plan_order *order, struct module_plan *result)
{
    *result = (struct module_plan){0};
    bool probing = planner_probes(order);
    if (!probing && !order->hook_count)
        return;
    const struct elf_image *image = order->module.image;
    const struct settings *settings = probing ? order->selection->settings : NULL;
    SCOPED(elf_image_close) struct elf_image debug = {0};
    bool has_debug_file = probing && debug_file_open(&debug, image, settings);
    bool needs_sources =
        probing && (settings->loops || settings->coverage || order->spares_breakpoints ||
                    selection_needs_sources(order->selection));
    struct source_map *sources =
        needs_sources ? source_map_open(has_debug_file ? &debug : image) : NULL;

    struct planning planning = {order, .work = {&planning.survey, settings, order->module.name}};
    code_map_read(&planning.map, image, &debug);
    size_t count = planning.map.ranges.count;
    planning.work.hooked = NEW_ARRAY(bool, count);
    planning.work.chosen = NEW_ARRAY(bool, count);
    planning.work.reasons = NEW_ARRAY(const char *, count);
    SCOPED_MEMORY uint64_t *hook_addresses = find_hooks(&planning);
    if (probing)
        code_map_read_imports(&planning.map);
    survey_take(&planning.survey, &planning.map, probing ? NULL : planning.work.hooked,
                probing && selection_needs_callees(order->selection));

    SCOPED(plan_draft_free) struct plan_draft whole;
    plan_draft_begin(&whole);
    whole.catalogue.counts.functions_found = probing ? choose(&planning, sources) : 0;
    SCOPED_MEMORY bool *traced =
        yield_to_hooks(&planning, hook_addresses, &whole.catalogue.counts.functions_patched);
    if (sources && order->spares_breakpoints)
        find_line_starts(&planning, sources);
    if (probing && settings->causal)
        find_progress_lines(&planning, sources);
    draft_all(&planning, &whole, probing);
    answer_hooks(&whole, order, hook_addresses, traced);
    subjects_label_loops(&whole.catalogue, sources);
    if (probing) {
        if (settings->coverage)
            subjects_list_lines(&whole.catalogue, sources);
        report_verdicts(&planning);
    }
    result->plan = whole.hooks.count || whole.probes.count || order->may_be_empty
                       ? plan_draft_finish(&whole)
                       : NULL;
    result->catalogue = whole.catalogue;
    whole.catalogue = (struct catalogue){0};

    source_map_close(sources);
    survey_free(&planning.survey);
    code_map_free(&planning.map);
    free(planning.work.line_starts.words);
    free(planning.work.counted.words);
    free(planning.work.hooked);
    free(planning.work.chosen);
    free(planning.work.reasons);
}

void module_plan_free(struct module_plan *plan)
{
    free(plan->plan);
    plan->plan = NULL;
    catalogue_free(&plan->catalogue);
}
