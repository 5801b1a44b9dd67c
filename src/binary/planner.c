#include "binary/planner.h"

#include "bare/text.h"
#include "base/parallel.h"
#include "binary/debug_file.h"
#include "binary/elf_dynamic.h"
#include "binary/names.h"
#include "binary/subject_sources.h"
#include "binary/trampoline.h"

#define RANGES_PER_TASK ((size_t)256)

struct planning {
    const struct plan_order *order;
    const struct settings *settings;
    struct code_map map;
    struct survey survey;
    // For each range.
    bool *hooked, *chosen;
    const char **reasons;
    struct plan_draft *drafts; // one for each task
};

// One task's memory, used for function after function.
struct workbench {
    const struct planning *planning;
    struct plan_draft *draft;
    struct body body;
    struct wishes wishes;
    struct layout layout;
    id_vec probe_order, subjects;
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

static bool lay_out_probes(struct workbench *bench, bool hooked, bool at_first_call)
{
    const struct settings *settings = bench->planning->settings;
    struct wishes *wishes = &bench->wishes;
    wishes_begin(wishes, &bench->body, hooked);
    if (!wishes_add_entry(wishes, &bench->body, settings->coverage ? PROBE_COUNT : PROBE_ENTER,
                          at_first_call))
        return false;
    if (!settings->coverage)
        wishes_add_exits(wishes, &bench->body);
    if (!layout_find(&bench->layout, &bench->body, wishes)) {
        while (wishes_drop_near(wishes, 0)) {
        }
        if (!layout_find(&bench->layout, &bench->body, wishes))
            return false;
    }
    if (settings->coverage == COVERAGE_BLOCK)
        wishes_add_blocks(wishes, &bench->body);
    else if (settings->loops && !settings->coverage)
        wishes_add_loops(wishes, &bench->body);
    while (wishes->regions.count && !layout_find(&bench->layout, &bench->body, wishes))
        if (!wishes_drop_near(wishes, bench->layout.stuck_at))
            return false;
    return true;
}

static uint32_t add_name(const struct workbench *bench, const char *symbol, uint64_t address)
{
    SCOPED_MEMORY char *made_up =
        (symbol && *symbol) || !address
            ? NULL
            : name_by_address(bench->planning->order->module.name, address);
    return catalogue_add_text(&bench->draft->catalogue, made_up ? made_up : symbol);
}

static void add_subjects(struct workbench *bench, uint32_t function)
{
    const struct planning *planning = bench->planning;
    struct catalogue *catalogue = &bench->draft->catalogue;
    const struct code_range *range = &planning->map.ranges.items[function];
    struct subject subject = {range->start, add_name(bench, range->symbol, range->start),
                              (uint32_t)catalogue->subjects.count,
                              (uint32_t)bench->draft->units.count - 1,
                              (uint32_t)catalogue->spans.count};
    for (uint32_t part = function; part != NO_RANGE;
         part = planning->survey.facts[part].next_part, subject.span_count++)
        VEC_PUSH(catalogue->spans,
                 {planning->map.ranges.items[part].start, planning->map.ranges.items[part].end});
    VEC_PUSH(catalogue->subjects, subject);
    catalogue->counts.functions_patched++;

    bench->subjects.count = 0;
    VEC_PUSH(bench->subjects, subject.function);
    VEC_EACH (region, bench->wishes.regions) {
        VEC_PUSH(bench->subjects, (uint32_t)catalogue->subjects.count);
        catalogue->counts.regions_dropped += region->dropped;
        if (region->dropped)
            continue;
        VEC_PUSH(catalogue->subjects,
                 {region->address, 0, subject.function, subject.unit,
                  (uint32_t)catalogue->spans.count, region->span_count, region->kind});
        for (uint32_t i = 0; i < region->span_count; i++)
            VEC_PUSH(catalogue->spans, bench->wishes.spans.items[region->first_span + i]);
    }
    VEC_EACH (index, bench->probe_order) {
        const struct wish *wish = &bench->wishes.probes.items[*index];
        VEC_PUSH(catalogue->probes, {bench->subjects.items[wish->region],
                                     add_name(bench, wish->callee_symbol, wish->callee_address),
                                     wish->sp_offset, wish->role});
    }
}

static const char *flaw_of(const struct survey *survey, uint32_t function)
{
    for (uint32_t part = function; part != NO_RANGE; part = survey->facts[part].next_part)
        if (survey->facts[part].flaw)
            return survey->facts[part].flaw;
    return NULL;
}

static bool is_patched(const struct planning *planning, uint32_t range)
{
    uint32_t owner = planning->survey.facts[range].owner;
    return owner != NO_RANGE && (planning->hooked[owner] || planning->chosen[owner]);
}

static void plan_function(struct workbench *bench, uint32_t function)
{
    const struct planning *planning = bench->planning;
    bool hooked = planning->hooked[function], probed = planning->chosen[function];
    const char *flaw = flaw_of(&planning->survey, function);
    if (flaw) {
        planning->reasons[function] = flaw;
        return;
    }
    body_read(&bench->body, &planning->survey, function,
              function && !is_patched(planning, function - 1));
    if (probed && !lay_out_probes(bench, hooked, false)) {
        bool at_entry = bench->layout.stuck_at == bench->wishes.entry;
        probed = lay_out_probes(bench, hooked, true);
        if (!probed)
            planning->reasons[function] = at_entry ? "no room for a jump at its entry"
                                                   : "no room for a jump at one of its exits";
    }
    if (!probed) {
        wishes_begin(&bench->wishes, &bench->body, hooked);
        if (!hooked || !layout_find(&bench->layout, &bench->body, &bench->wishes))
            return;
    }
    wishes_sort(&bench->wishes);
    trampoline_write(bench->draft, &bench->layout, &bench->wishes, &bench->probe_order);
    if (probed)
        add_subjects(bench, function);
}

static void plan_task(void *context, size_t task)
{
    const struct planning *planning = context;
    struct workbench bench = {planning, &planning->drafts[task]};
    size_t end = MIN((task + 1) * RANGES_PER_TASK, planning->map.ranges.count);
    for (size_t i = task * RANGES_PER_TASK; i < end; i++)
        if (!planning->survey.facts[i].is_part && is_patched(planning, (uint32_t)i))
            plan_function(&bench, (uint32_t)i);
    body_free(&bench.body);
    wishes_free(&bench.wishes);
    layout_free(&bench.layout);
    VEC_FREE(bench.probe_order);
    VEC_FREE(bench.subjects);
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
            planning->hooked[range - planning->map.ranges.items] = true;
    }
    return addresses;
}

// Puts the hooks in the order of the request. Of several names for one function, the first gets it.
static void answer_hooks(struct plan_draft *whole, const struct plan_order *order,
                         const uint64_t *addresses)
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
        VEC_PUSH(whole->hooks, answer);
    }
    VEC_FREE(placed);
}

static void report_verdicts(const struct planning *planning)
{
    for (uint32_t i = 0; planning->order->take_verdict && i < planning->map.ranges.count; i++) {
        const struct code_range *range = &planning->map.ranges.items[i];
        struct verdict verdict = {range->symbol, range->start, 0, planning->reasons[i],
                                  planning->chosen[i]};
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
                     sources, planning->reasons);
    for (size_t i = 0; i < planning->map.ranges.count; i++)
        found += planning->chosen[i] = !planning->survey.facts[i].is_part && !planning->reasons[i];
    return found;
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
    bool needs_sources = probing && (settings->loops || settings->coverage ||
                                     selection_needs_sources(order->selection));
    struct source_map *sources =
        needs_sources ? source_map_open(has_debug_file ? &debug : image) : NULL;

    struct planning planning = {order, settings};
    code_map_read(&planning.map, image, &debug);
    size_t count = planning.map.ranges.count;
    planning.hooked = NEW_ARRAY(bool, count);
    planning.chosen = NEW_ARRAY(bool, count);
    planning.reasons = NEW_ARRAY(const char *, count);
    SCOPED_MEMORY uint64_t *hook_addresses = find_hooks(&planning);
    if (probing)
        code_map_read_imports(&planning.map);
    survey_take(&planning.survey, &planning.map, probing ? NULL : planning.hooked,
                probing && selection_needs_callees(order->selection));

    SCOPED(plan_draft_free) struct plan_draft whole;
    plan_draft_begin(&whole);
    whole.catalogue.counts.functions_found = probing ? choose(&planning, sources) : 0;
    draft_all(&planning, &whole, probing);
    answer_hooks(&whole, order, hook_addresses);
    subjects_label_loops(&whole.catalogue, sources);
    if (probing) {
        if (settings->coverage)
            subjects_list_lines(&whole.catalogue, sources);
        report_verdicts(&planning);
    }
    result->plan = whole.hooks.count || whole.probes.count ? plan_draft_finish(&whole) : NULL;
    result->catalogue = whole.catalogue;
    whole.catalogue = (struct catalogue){0};

    source_map_close(sources);
    survey_free(&planning.survey);
    code_map_free(&planning.map);
    free(planning.hooked);
    free(planning.chosen);
    free(planning.reasons);
}

void module_plan_free(struct module_plan *plan)
{
    free(plan->plan);
    plan->plan = NULL;
    catalogue_free(&plan->catalogue);
}
