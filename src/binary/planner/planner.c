#include "binary/planner/planner.h"

#include "bare/hook_name.h"
#include "bare/text.h"
#include "base/parallel.h"
#include "binary/elf/debug_file.h"
#include "binary/elf/elf_dynamic.h"
#include "binary/planner/functions.h"
#include "binary/planner/hidden_hooks.h"
#include "binary/planner/scope_sources.h"
#include "binary/symbols/linespec.h"
#include "binary/symbols/text_users.h"

#define RANGES_PER_TASK ((size_t)256) // also the bound of a batch, so plans depend on it
// Below this, mapping all functions takes under 20 ms.
#define LARGE_MODULE_BYTES (8 * MIB)

struct planning {
    const struct plan_request *request;
    struct code_map map;
    struct code_scan scan;
    struct patch_choices choices;
    struct plan_builder *builders; // one for each task
};

const char *planner_refusal(const struct elf_image *image)
{
    if (elf_relocates_code(image))
        return "the loader writes into its code (it was built without -fPIC)";
    if (elf_section(image, ".gopclntab") || elf_section(image, ".note.go.buildid"))
        return "Go's runtime must know every code address";
    return text_after(elf_soname(image), "ld-linux") ? "it is the dynamic loader" : NULL;
}

bool planner_probes(const struct plan_request *request)
{
    return request->selection && selection_takes_module(request->selection, &request->module) &&
           !planner_refusal(request->module.image);
}

static void plan_task(void *context, size_t task)
{
    const struct planning *planning = context;
    size_t end = MIN((task + 1) * RANGES_PER_TASK, planning->map.ranges.count);
    functions_plan(&planning->choices, (uint32_t)(task * RANGES_PER_TASK), (uint32_t)end,
                   &planning->builders[task]);
}

// Fills in the hooks from `first` on that share its name; see hook_name.h.
static void find_by_text(const struct planning *planning, size_t first, uint64_t *addresses)
{
    const struct plan_request *request = planning->request;
    const char *name = request->hooks[first].name, *mark = strchr(name, HOOK_TEXT_MARK);
    SCOPED_MEMORY char *function = text_copy_part(name, (size_t)(mark - name));
    uint64_t exported;
    elf_find_exports(request->module.image, &(const char *){function}, 1, &exported);
    number_vec users = exported ? functions_using_text(&planning->map, mark + 1) : (number_vec){0};
    size_t taken = 0;
    for (size_t i = first; i < request->hook_count && taken < users.count; i++)
        if (text_equal(request->hooks[i].name, name))
            addresses[i] = users.items[taken++];
    VEC_FREE(users);
}

static uint64_t *find_named_hooks(const struct plan_request *request)
{
    SCOPED_MEMORY const char **names = NEW_ARRAY(const char *, request->hook_count);
    uint64_t *addresses = NEW_ARRAY(uint64_t, request->hook_count);
    for (size_t i = 0; i < request->hook_count; i++)
        names[i] = request->hooks[i].name;
    elf_find_exports(request->module.image, names, request->hook_count, addresses);
    hooks_find_hidden(request->module.image, request->hooks, request->hook_count, addresses);
    return addresses;
}

// The program waits for its plan, and to map all of PyTorch's code would take a second.
static bool needs_whole_map(const struct plan_request *request)
{
    const struct elf_image *image = request->module.image;
    bool is_needed = image->file.size < LARGE_MODULE_BYTES || !eh_frame_is_indexed(&image->unwind);
    for (size_t i = 0; i < request->hook_count; i++)
        is_needed |= strchr(request->hooks[i].name, HOOK_TEXT_MARK) != NULL;
    return is_needed;
}

static void find_hooks(struct planning *planning, uint64_t *addresses)
{
    const struct plan_request *request = planning->request;
    const char *searched = "";
    for (size_t i = 0; i < request->hook_count; i++) {
        const char *name = request->hooks[i].name;
        if (strchr(name, HOOK_TEXT_MARK) && !text_equal(name, searched)) {
            find_by_text(planning, i, addresses);
            searched = name;
        }
        const struct code_range *range = code_map_find(&planning->map, addresses[i]);
        if (request->hooks[i].replace && range && range->start == addresses[i])
            planning->choices.hooked[range - planning->map.ranges.items] = true;
    }
}

// Puts the hooks in the order of the request. Of several names for one function, the first gets it.
static void answer_hooks(struct plan_builder *whole, const struct plan_request *request,
                         const uint64_t *addresses, const bool *traced)
{
    __typeof__(whole->hooks) placed = whole->hooks;
    whole->hooks = (__typeof__(placed)){0};
    for (size_t i = 0; i < request->hook_count; i++) {
        struct plan_hook answer = {.address = addresses[i]};
        VEC_EACH (hook, placed) {
            if (request->hooks[i].replace && hook->address == addresses[i] && hook->slot_offset) {
                answer = *hook;
                hook->slot_offset = 0;
            }
        }
        answer.is_traced = traced[i];
        VEC_PUSH(whole->hooks, answer);
    }
    VEC_FREE(placed);
}

static void report_outcomes(const struct planning *planning)
{
    for (uint32_t i = 0; planning->request->take_outcome && i < planning->map.ranges.count; i++) {
        const struct code_range *range = &planning->map.ranges.items[i];
        struct function_outcome outcome = {.symbol = range->symbol,
                                           .address = range->start,
                                           .bytes = 0,
                                           .reason = planning->choices.reasons[i],
                                           .chosen = planning->choices.chosen[i]};
        if (planning->scan.info[i].is_part)
            continue;
        for (uint32_t part = i; part != NO_RANGE; part = planning->scan.info[part].next_part)
            outcome.bytes +=
                planning->map.ranges.items[part].end - planning->map.ranges.items[part].start;
        planning->request->take_outcome(planning->request->context, &outcome);
    }
}

static uint32_t choose(struct planning *planning, struct source_map *sources)
{
    uint32_t found = 0;
    selection_choose(planning->request->selection, &planning->request->module, &planning->scan,
                     sources, planning->choices.reasons);
    for (size_t i = 0; i < planning->map.ranges.count; i++)
        found += planning->choices.chosen[i] =
            !planning->scan.info[i].is_part && !planning->choices.reasons[i];
    return found;
}

// Gives a flag for each hook: whether it stands in for probes.
static bool *replace_probes_by_hooks(struct planning *planning, const uint64_t *addresses,
                                     uint32_t *patched)
{
    const struct plan_request *request = planning->request;
    bool *traced = NEW_ARRAY(bool, request->hook_count);
    for (size_t i = 0; i < request->hook_count; i++) {
        const struct code_range *range = code_map_find(&planning->map, addresses[i]);
        bool *chosen = range ? &planning->choices.chosen[range - planning->map.ranges.items] : NULL;
        if (request->hooks[i].reports && chosen && *chosen &&
            !planning->choices.settings->coverage) {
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
    planning->choices.line_starts =
        bitmap_over(planning->scan.entry_points.start,
                    planning->scan.entry_points.start + planning->scan.entry_points.size);
    VEC_EACH (range, planning->map.ranges) {
        rows.count = 0;
        source_rows_between(sources, range->start, range->end, &rows);
        VEC_EACH (row, rows)
            if (row <= rows.items + 1 || row->line != row[-1].line)
                bitmap_add(&planning->choices.line_starts, row->address);
    }
    VEC_FREE(rows);
}

static void find_progress_lines(struct planning *planning, struct source_map *sources)
{
    source_row_vec rows = {0};
    planning->choices.counted =
        bitmap_over(planning->scan.entry_points.start,
                    planning->scan.entry_points.start + planning->scan.entry_points.size);
    VEC_EACH (range, planning->map.ranges)
        if (planning->choices.chosen[range - planning->map.ranges.items])
            source_rows_between(sources, range->start, range->end, &rows);
    VEC_EACH (row, rows)
        VEC_EACH (spec, planning->choices.settings->progress)
            if (linespec_names_line(*spec, row->file, row->line))
                bitmap_add(&planning->choices.counted, row->address);
    VEC_FREE(rows);
}

static void plan_all(struct planning *planning, struct plan_builder *whole, bool in_parallel)
{
    size_t tasks = (planning->map.ranges.count + RANGES_PER_TASK - 1) / RANGES_PER_TASK;
    planning->builders = NEW_ARRAY(struct plan_builder, tasks);
    parallel_for(in_parallel ? tasks : 0, plan_task, planning);
    for (size_t task = 0; task < tasks; task++) {
        if (!in_parallel)
            plan_task(planning, task);
        plan_builder_append(whole, &planning->builders[task]);
        plan_builder_free(&planning->builders[task]);
    }
    free(planning->builders);
}

void planner_plan(const struct plan_request *request, struct module_plan *result)
{
    *result = (struct module_plan){0};
    bool probing = planner_probes(request);
    if (!probing && !request->hook_count)
        return;
    const struct elf_image *image = request->module.image;
    const struct settings *settings = probing ? request->selection->settings : NULL;
    SCOPED(elf_image_close) struct elf_image debug = {0};
    bool has_debug_file = probing && debug_file_open(&debug, image, settings);
    bool needs_sources =
        probing && (settings->loops || settings->coverage || request->spares_breakpoints ||
                    selection_needs_sources(request->selection));
    struct source_map *sources =
        needs_sources ? source_map_open(has_debug_file ? &debug : image) : NULL;

    struct planning planning = {.request = request,
                                .choices = {.scan = &planning.scan,
                                            .settings = settings,
                                            .module_name = request->module.name}};
    SCOPED_MEMORY uint64_t *hook_addresses = find_named_hooks(request);
    if (probing || needs_whole_map(request))
        code_map_read(&planning.map, image, &debug);
    else
        code_map_read_around(&planning.map, image, hook_addresses, request->hook_count);
    size_t count = planning.map.ranges.count;
    planning.choices.hooked = NEW_ARRAY(bool, count);
    planning.choices.chosen = NEW_ARRAY(bool, count);
    planning.choices.reasons = NEW_ARRAY(const char *, count);
    find_hooks(&planning, hook_addresses);
    if (probing)
        code_map_read_imports(&planning.map);
    code_scan_run(&planning.scan, &planning.map, probing ? NULL : planning.choices.hooked,
                  probing && selection_needs_callees(request->selection));

    SCOPED(plan_builder_free) struct plan_builder whole;
    plan_builder_begin(&whole);
    whole.probe_table.counts.functions_found = probing ? choose(&planning, sources) : 0;
    SCOPED_MEMORY bool *traced = replace_probes_by_hooks(
        &planning, hook_addresses, &whole.probe_table.counts.functions_patched);
    if (sources && request->spares_breakpoints)
        find_line_starts(&planning, sources);
    if (probing && settings->causal)
        find_progress_lines(&planning, sources);
    plan_all(&planning, &whole, probing);
    answer_hooks(&whole, request, hook_addresses, traced);
    scopes_label_loops(&whole.probe_table, sources);
    if (probing) {
        if (settings->coverage)
            scopes_list_lines(&whole.probe_table, sources);
        report_outcomes(&planning);
    }
    result->plan = whole.hooks.count || whole.probes.count || request->may_be_empty
                       ? plan_builder_finish(&whole)
                       : NULL;
    result->probe_table = whole.probe_table;
    whole.probe_table = (struct probe_table){0};

    source_map_close(sources);
    code_scan_free(&planning.scan);
    code_map_free(&planning.map);
    free(planning.choices.line_starts.words);
    free(planning.choices.counted.words);
    free(planning.choices.hooked);
    free(planning.choices.chosen);
    free(planning.choices.reasons);
}

void module_plan_free(struct module_plan *plan)
{
    free(plan->plan);
    plan->plan = NULL;
    probe_table_free(&plan->probe_table);
}
