#include "analysis/profile.h"

#include "analysis/devices.h"
#include "analysis/frames.h"
#include "analysis/mpi.h"
#include "bare/text.h"
#include "capture/replay.h"
#include "capture/totals.h"

// Less is no more than any thread's start, and its work after the last sample.
#define LEAST_UNSAMPLED_NS (20 * NS_PER_MS)
#define LEAST_MISSED_SAMPLES 5

// A parked thread works less, and sleeps more, than these shares of its life.
#define PARKED_WORK_PERCENT 1
#define PARKED_SLEEP_PERCENT 80

static bool is_installed(const char *path)
{
    static const char *const beginnings[] = {"/usr/lib", "/lib", "/usr/include/", "<frozen"},
                             *const middles[] = {"-packages/", "/lib/python3"};
    bool is = false;
    for (size_t i = 0; i < COUNT_OF(beginnings); i++)
        is |= text_after(path, beginnings[i]) != NULL;
    for (size_t i = 0; i < COUNT_OF(middles); i++)
        is |= strstr(path, middles[i]) != NULL;
    return is;
}

static bool is_own(const struct catalog *catalog, const struct function_item *item,
                   const struct known_function *function)
{
    const char *path = catalog_text(catalog, item->kind == FUNCTION_PYTHON
                                                 ? item->file
                                                 : module_at(catalog, item->module)->path);
    return *path && *path != '[' && !is_installed(path) &&
           !is_installed(catalog_text(catalog, item->file)) && !strstr(function->name, "@plt") &&
           (item->kind == FUNCTION_PYTHON ||
            (item->kind == FUNCTION_CODE && !item->source && !function_is_runtime(function) &&
             !function_is_interpreter(function)));
}

static void number_functions(struct profile *profile, struct profile_part *part, struct map *index)
{
    const struct catalog *catalog = part->catalog;
    part->functions = NEW_ARRAY(uint32_t, function_count(catalog));
    for (uint32_t id = 1; id < function_count(catalog); id++) {
        const struct function_item *item = function_at(catalog, id);
        const char *name = catalog_text(catalog, item->name),
                   *module = function_module_name(catalog, id);
        uint64_t key = hash_word(hash_bytes(name, strlen(name)) + item->kind) ^
                       hash_bytes(module, strlen(module));
        if (!map_get(index, key)) {
            map_put(index, key, profile->functions.count);
            VEC_PUSH(profile->functions, {name, module, .kind = (enum function_kind)item->kind});
        }
        part->functions[id] = (uint32_t)map_get(index, key);
        struct known_function *function = &profile->functions.items[part->functions[id]];
        function->partial |= item->demoted != 0;
        if (item->source)
            function->source = catalog_text(catalog, item->source);
        function->is_own = is_own(catalog, item, function);
        if (item->file && !function->file) {
            function->file = catalog_text(catalog, item->file);
            function->line = item->line;
        }
    }
}

uint64_t profile_track_ns(const struct profile_part *part, const struct track_item *track)
{
    uint64_t end_ns = track->end_ns ? track->end_ns : part->capture->end_ns;
    return excess(MIN(end_ns, part->filter->to_ns), MAX(track->start_ns, part->filter->from_ns));
}

// Only then do samples and the kernel's totals cover the same time.
static bool was_sampled_throughout(const struct profile_part *part, const struct track_item *track)
{
    const struct catalog *catalog = part->catalog;
    return !fact_value(catalog, FACT_ATTACHED) && !fact_value(catalog, FACT_EVER_STOPPED) &&
           !fact_value(catalog, FACT_KEPT_FROM_NS) && !*fact_text(catalog, FACT_CAUSAL) &&
           part->filter->from_ns <= track->start_ns &&
           part->filter->to_ns >= (track->end_ns ? track->end_ns : part->capture->end_ns);
}

uint64_t profile_unsampled_ns(const struct profile_part *part, uint32_t thread)
{
    const struct track_item *track = track_at(part->catalog, thread);
    const struct track_totals *totals = &part->tracks[thread];
    uint64_t awake_ns = excess(profile_track_ns(part, track), totals->blocked_ns),
             ns = excess(MIN(track->user_ns + track->system_ns, awake_ns), totals->cpu_ns);
    if (track->kind != TRACK_THREAD || !part->filter->tracks[thread] || ns < LEAST_UNSAMPLED_NS ||
        ns <= totals->cpu_ns)
        return 0;
    bool were_due = ns / NS_PER_MS * fact_value(part->catalog, FACT_SAMPLING_HZ) >=
                    LEAST_MISSED_SAMPLES * (NS_PER_S / NS_PER_MS);
    return were_due && was_sampled_throughout(part, track) ? ns : 0;
}

static void sum_tracks(struct profile *profile, struct profile_part *part)
{
    const struct catalog *catalog = part->catalog;
    part->tracks = NEW_ARRAY(struct track_totals, track_count(catalog));
    for (uint32_t id = 1; id < weight_count(catalog); id++) {
        const struct weight_item *weight = weight_at(catalog, id);
        struct track_totals *totals = &part->tracks[weight->track];
        totals->samples += weight->samples;
        totals->cut_samples += weight->cut_samples;
        totals->cpu_ns += weight->cpu_ns;
        totals->blocked_ns += weight->blocked_ns;
    }
    for (uint32_t id = 1; id < track_count(catalog); id++) {
        const struct track_item *track = track_at(catalog, id);
        struct track_totals *totals = &part->tracks[id];
        uint64_t life_ns = profile_track_ns(part, track);
        totals->parked = track->kind == TRACK_THREAD && track->tid != track->pid &&
                         100 * totals->cpu_ns <= PARKED_WORK_PERCENT * life_ns &&
                         100 * totals->blocked_ns > PARKED_SLEEP_PERCENT * life_ns;
        if (profile->settings->per == PER_PROCESS && track->kind == TRACK_THREAD) {
            totals->scope = part->tracks[track->parent].scope;
        } else if (profile->settings->per != PER_RUN) {
            totals->scope = (uint32_t)profile->scopes.count;
            VEC_PUSH(profile->scopes, {catalog, track});
        }
    }
}

static void sum_events(const struct settings *settings, const struct profile_part *part)
{
    struct catalog *catalog = &part->capture->catalog;
    if (fact_value(catalog, FACT_REDUCED) && !settings->from && !settings->to)
        return;
    if (fact_value(catalog, FACT_REDUCED))
        totals_forget(catalog);
    struct totals totals;
    totals_begin(&totals, catalog, part->filter->from_ns, part->filter->to_ns);
    capture_replay(part->capture, totals_sink(&totals));
    totals_end(&totals, part->capture->end_ns);
}

struct error *profile_load(struct profile *profile, capture_vec *run,
                           const struct settings *settings)
{
    *profile = (struct profile){settings, run, .kept = NEW(struct kept_analyses)};
    TRY(filters_make(&profile->filters, run, settings));
    VEC_PUSH(profile->functions, {"", ""});
    VEC_PUSH(profile->scopes, {0});
    SCOPED(map_free) struct map function_index = {0};
    VEC_EACH (capture, *run) {
        struct profile_part part = {capture, &capture->catalog,
                                    &profile->filters[capture - run->items]};
        sum_events(settings, &part);
        frames_complete(&capture->catalog);
        number_functions(profile, &part, &function_index);
        sum_tracks(profile, &part);
        VEC_PUSH(profile->parts, part);
    }
    return NULL;
}

void profile_free(struct profile *profile)
{
    VEC_EACH (part, profile->parts) {
        free(part->functions);
        free(part->tracks);
    }
    filters_free(profile->filters, profile->run ? profile->run->count : 0);
    VEC_FREE(profile->parts);
    VEC_FREE(profile->functions);
    VEC_FREE(profile->scopes);
    if (!profile->kept)
        return;
    mpi_analysis_free(profile->kept->mpi);
    devices_free(profile->kept->devices);
    free(profile->kept);
}

bool function_is_mpi(const struct known_function *function)
{
    return function->source && text_equal(function->source, SOURCE_MPI);
}

bool function_is_runtime(const struct known_function *function)
{
    static const char *const runtime_libraries[] = {
        "libc.so",  "libc-2.",     "libpthread", "ld-",    "libstdc++", "libc++",
        "libgcc_s", "libgfortran", "libgomp",    "libomp", "libiomp"};
    for (size_t i = 0; i < COUNT_OF(runtime_libraries); i++)
        if (text_after(function->module, runtime_libraries[i]))
            return true;
    return function_is_mpi(function) || text_after(function->name, "std::") ||
           text_after(function->name, "__gthread_") || text_after(function->name, "__gnu_cxx::");
}

bool function_is_interpreter(const struct known_function *function)
{
    return function->kind == FUNCTION_CODE &&
           (text_after(function->module, "python") || text_after(function->module, "libpython"));
}

size_t frames_of_interpreter(const struct profile *profile, const id_vec *functions)
{
    size_t count = functions->count;
    while (count && !text_equal(profile->functions.items[functions->items[count - 1]].name,
                                "_PyEval_EvalFrameDefault"))
        count--;
    return count;
}

bool profile_counts_unsliced(const struct profile *profile, const struct profile_part *part,
                             const struct tally_item *tally)
{
    const struct settings *settings = profile->settings;
    return tally->kind == TALLY_CALLS && tally->function && part->filter->tracks[tally->track] &&
           !settings->from && !settings->to && !settings->thread.count;
}

uint64_t profile_fact(const struct profile *profile, const char *name)
{
    uint64_t sum = 0;
    VEC_EACH (part, profile->parts)
        sum += fact_value(part->catalog, name);
    return sum;
}

void scope_add_columns(const struct profile *profile, struct table *table)
{
    if (profile->settings->per != PER_RUN)
        TABLE_COLUMNS(table,
                      {"host", VALUE_TEXT, profile->parts.count > 1 ? COLUMN_PLAIN : COLUMN_MINOR},
                      {"rank", VALUE_ID}, {"pid", VALUE_ID}, {"process", VALUE_TEXT});
    if (profile->settings->per == PER_THREAD)
        TABLE_COLUMNS(table, {"tid", VALUE_ID}, {"thread", VALUE_TEXT});
}

void scope_put(const struct profile *profile, struct table *table, uint32_t scope)
{
    const struct catalog *catalog = profile->scopes.items[scope].catalog;
    const struct track_item *track = profile->scopes.items[scope].track;
    if (profile->settings->per == PER_RUN)
        return;
    static const struct track_item nobody;
    track = track ? track : &nobody;
    bool is_thread = track->kind == TRACK_THREAD;
    table_put_text(table, catalog ? fact_text(catalog, FACT_HOST) : NULL);
    const struct track_item *process = is_thread ? track_at(catalog, track->parent) : track;
    table_put_number_if(table, process->ranks, process->rank);
    table_put_number_if(table, track->pid, track->pid);
    table_put_text(table, track->pid ? catalog_text(catalog, process->name) : NULL);
    if (profile->settings->per == PER_THREAD) {
        table_put_number_if(table, is_thread, track->tid);
        table_put_text(table, is_thread ? catalog_text(catalog, track->name) : NULL);
    }
}

void profile_each_stack(const struct profile *profile,
                        void (*take)(void *context, const struct weighted_stack *), void *context)
{
    struct weighted_stack stack = {0};
    VEC_EACH (part, profile->parts) {
        for (uint32_t id = 1; id < weight_count(part->catalog); id++) {
            stack.part = part;
            stack.weight = weight_at(part->catalog, id);
            stack.track = &part->tracks[stack.weight->track];
            if (!part->filter->tracks[stack.weight->track])
                continue;
            frames_of_stack(part->catalog, stack.weight->stack, &stack.frames);
            stack.functions.count = 0;
            VEC_EACH (frame, stack.frames) {
                VEC_PUSH(stack.functions,
                         part->functions[frame_at(part->catalog, *frame)->function]);
                if (profile->ends_stacks_at_mpi &&
                    function_is_mpi(&profile->functions.items[VEC_LAST(stack.functions)]))
                    stack.frames.count = stack.functions.count;
            }
            take(context, &stack);
        }
    }
    VEC_FREE(stack.frames);
    VEC_FREE(stack.functions);
}
