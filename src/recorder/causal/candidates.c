#include "recorder/causal/candidates.h"

#include <inttypes.h>
#include <math.h>

#include "bare/text.h"
#include "recorder/causal/python_places.h"
#include "recorder/core/control_page.h"

// More could not each get enough experiments in a run of usual length.
#define MOST_CONTENDERS 24
// Of the time of the busiest. Code with less cannot gain more than the noise.
#define LEAST_SHARE 0.02
// A caller that spends this much of its time in one callee is a wrapper of it.
#define SAME_SHARE 0.98
// The relative error of one experiment that is assumed until baselines have shown it.
#define USUAL_NOISE 0.1
#define NO_CANDIDATE UINT64_MAX

static bool starts_with_any(const char *text, const char *const *prefixes)
{
    while (*prefixes && !text_after(text, *prefixes))
        prefixes++;
    return *prefixes;
}

static bool matches_any(const patterns *list, const char *const *texts)
{
    while (*texts && !patterns_match(list, *texts))
        texts++;
    return *texts;
}

// A script's body is its main, but may be all that it has.
static enum candidate_tier tier_of_python(const char *name, const char *module, const char *file,
                                          bool by_line)
{
    if (text_equal(module, "kymo") || text_after(module, "kymo."))
        return TIER_OUT_OF_SCOPE;
    bool is_main = !by_line && text_equal(name, "<module>") && text_equal(module, "__main__");
    return is_main || python_has_installed(file) ? TIER_SYSTEM_LIBRARY : TIER_OWN_CODE;
}

static enum candidate_tier tier_of(const struct candidates *candidates,
                                   const struct frame_item *frame, const char *line)
{
    static const char *const system_folders[] = {"/usr/lib", "/lib", NULL},
                             *const system_sources[] = {"/usr/include/", "/usr/lib/", NULL},
                             *const runtimes[] = {"libc.so",  "libc-2.", "libm.so",   "libpthread",
                                                  "ld-",      "[",       "libstdc++", "libc++",
                                                  "libgcc_s", "libgomp", "libomp",    "libiomp",
                                                  "libkymo",  NULL},
                             *const templates[] = {
                                 "std::", "void std::", "__gnu_cxx::", "__gthread_", NULL};
    const struct catalog *catalog = candidates->out->catalog;
    const struct selection *scope = candidates->selection;
    const struct function_item *function = function_at(catalog, frame->function);
    const struct module_item *module = module_at(catalog, function->module);
    const char *name = catalog_text(catalog, function->name),
               *file = catalog_text(catalog, frame->file),
               *module_name = catalog_text(catalog, module->name);
    SCOPED_MEMORY char *bare = text_copy_part(name, strcspn(name, "("));
    const char *const names[] = {name, bare, NULL}, *const places[] = {module_name,
                                                                       frame->file ? file : NULL,
                                                                       text_base_name(file),
                                                                       line,
                                                                       text_base_name(line),
                                                                       NULL};
    bool is_python = function->kind == FUNCTION_PYTHON;
    if ((!module->path && !is_python) || strstr(name, "@plt") ||
        matches_any(&scope->function_exclude, names) ||
        matches_any(&scope->module_exclude, places) ||
        (scope->function_restrict.count && !matches_any(&scope->function_restrict, names)) ||
        (scope->module_restrict.count && !matches_any(&scope->module_restrict, places)))
        return matches_any(&scope->function_include, names) ? TIER_OWN_CODE : TIER_OUT_OF_SCOPE;
    if (scope->function_restrict.count || matches_any(&scope->module_restrict, places) ||
        matches_any(&scope->module_include, places) || matches_any(&scope->function_include, names))
        return TIER_OWN_CODE;
    if (is_python)
        return tier_of_python(name, module_name, file,
                              candidates->out->settings->causal_mode == CAUSAL_BY_LINE);
    if (python_has_installed(catalog_text(catalog, module->path)))
        return TIER_SYSTEM_LIBRARY;
    if (starts_with_any(module_name, runtimes) || starts_with_any(file, system_sources) ||
        starts_with_any(name, templates))
        return TIER_OUT_OF_SCOPE;
    return starts_with_any(catalog_text(catalog, module->path), system_folders) &&
                   strstr(module_name, ".so")
               ? TIER_SYSTEM_LIBRARY
               : TIER_OWN_CODE;
}

// Either may have a place added, as in "helper (a.c:3)".
static bool is_same_name(const char *a, const char *b)
{
    const char *rest = text_after(a, b) ? text_after(a, b) : text_after(b, a);
    return rest && (!*rest || text_after(rest, " ("));
}

// How early --try-first has it: the more, the earlier. 0 if not at all.
static size_t priority_of(const struct candidates *candidates, uint64_t name)
{
    const text_vec *first = &candidates->out->settings->try_first;
    const char *text = catalog_text(candidates->out->catalog, name);
    for (size_t i = 0; i < first->count; i++)
        if (is_same_name(text, first->items[i]) ||
            text_equal(text_base_name(text), first->items[i]))
            return first->count - i;
    return 0;
}

// Gives the place's index plus one. A name stands for its code in the first module that has it.
static uint64_t place_for(struct candidates *candidates, struct place_item item, uint64_t known_ns)
{
    uint64_t index = map_get(&candidates->by_name, item.location);
    if (!index) {
        VEC_PUSH(candidates->places, {.item = place_add(candidates->out->catalog, item),
                                      .priority = priority_of(candidates, item.location),
                                      .known_ns = known_ns,
                                      .inherited_ns = item.time_ns});
        map_put(&candidates->by_name, item.location, index = candidates->places.count);
        if (is_python_key(item.address))
            VEC_PUSH(VEC_LAST(candidates->places).ranges,
                     {.start = item.address, .end = item.address + 1});
    }
    return index;
}

static struct code_search *search_for(struct candidates *candidates, uint64_t path)
{
    VEC_EACH (module, candidates->modules)
        if ((*module)->path == path)
            return &(*module)->search;
    struct searched_module *module = NEW(struct searched_module);
    VEC_PUSH(candidates->modules, module);
    module->path = path;
    control_set_busy(candidates->control, true);
    error_free(code_search_open(&module->search, catalog_text(candidates->out->catalog, path),
                                candidates->out->settings));
    return &module->search;
}

// Static functions of one name are different places. The system's libraries are not read for that.
static uint64_t location_of_function(struct candidates *candidates, uint64_t id,
                                     enum candidate_tier tier)
{
    struct catalog *catalog = candidates->out->catalog;
    const struct function_item *function = function_at(catalog, id);
    if (tier != TIER_OWN_CODE || !function->file)
        return function->name;
    SCOPED_MEMORY char *location =
        code_search_location(search_for(candidates, module_at(catalog, function->module)->path),
                             catalog_text(catalog, function->name),
                             catalog_text(catalog, function->file), function->line);
    return catalog_string(catalog, location);
}

// A name that another file has taken gets its own file's added.
static struct place_item place_of_python(struct candidates *candidates,
                                         const struct frame_item *frame, bool by_line)
{
    struct catalog *catalog = candidates->out->catalog;
    struct place_item item = python_place(catalog, &candidates->python_modules, frame, by_line);
    uint64_t known = map_get(&candidates->by_name, item.location);
    if (known &&
        place_at(catalog, candidates->places.items[known - 1].item)->address != item.address) {
        SCOPED_MEMORY char *location = text_format("%s (%s)", catalog_text(catalog, item.location),
                                                   catalog_text(catalog, frame->file));
        item.location = catalog_string(catalog, location);
    }
    return item;
}

static uint64_t place_of_frame(struct candidates *candidates, uint32_t id,
                               const struct location_item *location)
{
    uint64_t index = map_get(&candidates->by_frame, id);
    if (index)
        return index;

    struct catalog *catalog = candidates->out->catalog;
    const struct frame_item *frame = frame_at(catalog, id);
    bool by_line = candidates->out->settings->causal_mode == CAUSAL_BY_LINE;
    SCOPED_MEMORY char *line =
        text_format("%s:%" PRIu64, catalog_text(catalog, frame->file), frame->line);
    enum candidate_tier tier = tier_of(candidates, frame, line);
    if (tier != TIER_OUT_OF_SCOPE)
        fact_set(catalog, FACT_CAUSAL_IN_SCOPE, 1);
    if (tier == TIER_OUT_OF_SCOPE || (by_line && !(frame->file && frame->line))) {
        map_put(&candidates->by_frame, id, NO_CANDIDATE);
        return NO_CANDIDATE;
    }
    struct place_item item = {.module = location->module, .address = location->address};
    if (function_at(catalog, frame->function)->kind == FUNCTION_PYTHON)
        item = place_of_python(candidates, frame, by_line);
    else if (!by_line)
        item.location = location_of_function(candidates, frame->function, tier);
    item.location = by_line ? catalog_string(catalog, line) : item.location;
    item.tier = tier;
    index = place_for(candidates, item, sink_now_ns(candidates->out));
    struct candidate_place *place = &candidates->places.items[index - 1];
    place->priority =
        MAX(place->priority, priority_of(candidates, function_at(catalog, frame->function)->name));
    map_put(&candidates->by_frame, id, index);
    return index;
}

static void add_site(struct candidates *candidates, struct candidate_place *place, uint64_t module,
                     uint64_t address)
{
    struct catalog *catalog = candidates->out->catalog;
    struct place_item first = *place_at(catalog, place->item);
    if (is_python_key(first.address) ||
        module_at(catalog, module)->path != module_at(catalog, first.module)->path)
        return;
    VEC_PUSH(place->sites, address);
    if (address != first.address)
        place_add(catalog, (struct place_item){.location = first.location,
                                               .module = module,
                                               .address = address,
                                               .tier = first.tier});
}

// Boyer and Moore's majority vote finds the callee that has most of the caller's time, if any has.
static void add_call(struct candidate_place *caller, uint64_t callee, uint64_t ns)
{
    if (caller->callee == callee) {
        caller->callee_lead_ns += ns;
    } else if (caller->callee_lead_ns >= ns) {
        caller->callee_lead_ns -= ns;
    } else {
        caller->callee = callee;
        caller->callee_lead_ns = ns - caller->callee_lead_ns;
    }
}

static void add_location(struct candidates *candidates, uint64_t location_id, bool is_main,
                         uint64_t ns)
{
    struct catalog *catalog = candidates->out->catalog;
    struct location_item location = *location_at(catalog, location_id);
    id_vec frames = {0};
    for (uint64_t frame = location.frame; frame; frame = frame_at(catalog, frame)->inlined_into)
        VEC_PUSH(frames, (uint32_t)frame);
    id_vec_reverse(&frames);
    for (size_t i = is_main; i < frames.count; i++) {
        uint64_t index = place_of_frame(candidates, frames.items[i], &location),
                 site = key_pair(index, frame_at(catalog, frames.items[0])->function);
        if (index == NO_CANDIDATE)
            continue;
        struct candidate_place *place = &candidates->places.items[index - 1];
        if (!map_get(&candidates->sites, site))
            add_site(candidates, place, location.module, location.address);
        map_put(&candidates->sites, site, 1);
        if (EXCHANGE(place->last_stack, candidates->stacks) == candidates->stacks)
            continue;
        place_edit(catalog, place->item)->time_ns += ns;
        if (candidates->caller)
            add_call(&candidates->places.items[candidates->caller - 1], index, ns);
        candidates->caller = index;
    }
    VEC_FREE(frames);
}

// Experiments on a mere wrapper would be those on its callee again.
static void find_wrappers(struct candidates *candidates)
{
    struct catalog *catalog = candidates->out->catalog;
    VEC_EACH (place, candidates->places) {
        if (!place->callee)
            continue;
        const struct place_item *item = place_at(catalog, place->item),
                                *callee = place_at(
                                    catalog, candidates->places.items[place->callee - 1].item);
        double own_ns = (double)(item->time_ns - place->inherited_ns);
        bool is_same = callee->tier == item->tier &&
                       (double)place->callee_lead_ns >= SAME_SHARE * own_ns &&
                       (double)item->time_ns >= SAME_SHARE * (double)callee->time_ns &&
                       callee->same_as != item->location;
        if (item->same_as != (is_same ? callee->location : 0))
            place_edit(catalog, place->item)->same_as = is_same ? callee->location : 0;
    }
}

// In a stripped program, main is known by what calls it.
static bool add_stack(struct candidates *candidates, uint64_t stack, uint64_t ns)
{
    const struct catalog *catalog = candidates->out->catalog;
    id_vec locations = {0};
    bool is_named = true;
    for (; stack; stack = stack_at(catalog, stack)->caller) {
        VEC_PUSH(locations, (uint32_t)stack_at(catalog, stack)->location);
        const struct location_item *location = location_at(catalog, VEC_LAST(locations));
        is_named &= location->frame || !location->module;
    }
    id_vec_reverse(&locations);
    candidates->stacks++;
    candidates->caller = 0;
    uint64_t starter = 0; // the module that is about to call main
    for (size_t i = 1; is_named && i < locations.count; i++) {
        const struct location_item *location = location_at(catalog, locations.items[i]);
        const struct function_item *function =
            function_at(catalog, frame_at(catalog, location->frame)->function);
        const char *name = catalog_text(catalog, function->name);
        bool is_main = starter && location->module != starter && function->kind != FUNCTION_PYTHON;
        starter = text_after(name, "__libc_start_main") ? location->module : is_main ? 0 : starter;
        add_location(candidates, locations.items[i],
                     is_main && candidates->out->settings->causal_mode != CAUSAL_BY_LINE, ns);
    }
    VEC_FREE(locations);
    return is_named;
}

void candidates_take_stack(struct candidates *candidates, uint32_t stack, uint64_t ns)
{
    map_put(&candidates->fresh_ns, stack, map_get(&candidates->fresh_ns, stack) + MAX(ns, 1));
}

void candidates_update(struct candidates *candidates)
{
    SCOPED(map_free) struct map fresh = candidates->fresh_ns;
    candidates->fresh_ns = (struct map){0};
    for (const struct map_entry *entry = fresh.entries;
         entry && entry < fresh.entries + fresh.capacity; entry++)
        if (entry->value && !add_stack(candidates, entry->key, entry->value))
            map_put(&candidates->fresh_ns, entry->key, entry->value);
    find_wrappers(candidates);
}

void candidates_inherit(struct candidates *candidates, const struct catalog *earlier)
{
    struct catalog *catalog = candidates->out->catalog;
    SCOPED_MEMORY uint32_t *modules = NEW_ARRAY(uint32_t, module_count(earlier));
    for (uint32_t id = 1; id < place_count(earlier); id++) {
        struct place_item item = *place_at(earlier, id);
        const struct module_item *module = module_at(earlier, item.module);
        if (!modules[item.module])
            modules[item.module] = module_add(
                catalog,
                (struct module_item){
                    .path = catalog_string(catalog, catalog_text(earlier, module->path)),
                    .name = catalog_string(catalog, catalog_text(earlier, module->name)),
                    .build_id = catalog_string(catalog, catalog_text(earlier, module->build_id))});
        item.module = modules[item.module];
        item.location = catalog_string(catalog, catalog_text(earlier, item.location));
        item.same_as = catalog_string(catalog, catalog_text(earlier, item.same_as));
        uint64_t index = place_for(candidates, item, 0);
        add_site(candidates, &candidates->places.items[index - 1], item.module, item.address);
    }
}

static bool has_code(struct candidates *candidates, struct candidate_place *place)
{
    const struct catalog *catalog = candidates->out->catalog;
    const struct place_item *item = place_at(catalog, place->item);
    if (EXCHANGE(place->sites_searched, place->sites.count) != place->sites.count) {
        VEC_FREE(place->ranges);
        place->ranges = code_search_find(
            search_for(candidates, module_at(catalog, item->module)->path),
            catalog_text(catalog, item->location),
            candidates->out->settings->causal_mode == CAUSAL_BY_LINE, &place->sites);
    }
    return place->ranges.count;
}

struct contender {
    struct candidate_place *place;
    const struct place_item *item;
    double gain, error; // for each unit of speed-up
};

static int busiest_first(const void *left, const void *right)
{
    const struct place_item *a = ((const struct contender *)left)->item,
                            *b = ((const struct contender *)right)->item;
    return a->tier != b->tier ? ORDER_OF(a->tier, b->tier) : ORDER_OF(b->time_ns, a->time_ns);
}

// How much a candidate needs the next experiment.
// Each is tried once: those of --try-first, and then the busiest. After that, an error counts for
// more where it leaves the order open, and for less where the code takes so little time that it
// cannot gain as much.
static double need_of(const struct contender *one, const struct contender *all, size_t count)
{
    double share = (double)one->item->time_ns / (double)MAX(all->item->time_ns, 1);
    bool overlaps = false;
    for (const struct contender *other = all; other < all + count; other++)
        overlaps |= other != one && other->item->tried && one->gain > one->error &&
                    fabs(one->gain - other->gain) < 2 * hypot(one->error, other->error);
    return !one->item->tried ? 1e9 + (double)one->place->priority + MIN(share, 1) / 2
                             : one->error * sqrt(fmin(2 * share, 1)) * (overlaps ? 1.3 : 1);
}

struct candidate_place *candidates_choose(struct candidates *candidates)
{

    double noise = sqrt((candidates->noise_sum + USUAL_NOISE * USUAL_NOISE) /
                        (double)(candidates->noise_count + 1));
    VEC(struct contender) all = {0};
    VEC_EACH (place, candidates->places) {
        const struct place_item *item = place_at(candidates->out->catalog, place->item);
        double speedups = fmax(double_from_bits(item->speedup_sum), 0.01);
        if (!item->same_as && (place->ranges.count || place->sites_searched != place->sites.count))
            VEC_PUSH(all, {.place = place,
                           .item = item,
                           .gain = double_from_bits(item->gain_sum) / speedups,
                           .error = noise * sqrt((double)item->tried) / speedups});
    }
    VEC_SORT(all, busiest_first);
    size_t count = 0;
    while (
        count < MIN(all.count, MOST_CONTENDERS) &&
        all.items[count].item->tier == all.items->item->tier &&
        ((double)all.items[count].item->time_ns >= LEAST_SHARE * (double)all.items->item->time_ns ||
         candidates->selection->function_restrict.count))
        count++;
    // Those that were asked for contend however little time they have.
    for (size_t i = count; i < all.count; i++)
        if (all.items[i].place->priority)
            all.items[count++] = all.items[i];
    const struct contender *best = NULL;
    for (const struct contender *one = all.items; count && one < all.items + count; one++)
        best =
            best && need_of(best, all.items, count) >= need_of(one, all.items, count) ? best : one;
    struct candidate_place *place = best ? best->place : NULL;
    VEC_FREE(all);
    return !place || has_code(candidates, place) ? place : candidates_choose(candidates);
}

void candidates_score(struct candidates *candidates, uint32_t id, double gain, double speedup)
{
    struct place_item *item = place_edit(candidates->out->catalog, id);
    item->tried++;
    item->gain_sum = double_bits(double_from_bits(item->gain_sum) + gain);
    item->speedup_sum = double_bits(double_from_bits(item->speedup_sum) + speedup);
}

void candidates_free(struct candidates *candidates)
{
    VEC_EACH (place, candidates->places) {
        VEC_FREE(place->sites);
        VEC_FREE(place->ranges);
    }
    VEC_EACH (module, candidates->modules) {
        code_search_close(&(*module)->search);
        free(*module);
    }
    VEC_FREE(candidates->places);
    VEC_FREE(candidates->modules);
    struct map *maps[] = {&candidates->by_name, &candidates->by_frame, &candidates->sites,
                          &candidates->fresh_ns, &candidates->python_modules};
    for (size_t i = 0; i < COUNT_OF(maps); i++)
        map_free(maps[i]);
}
