#include "analysis/summaries/profile.h"

#include "analysis/summaries/frames.h"
#include "analysis/summaries/stuck_threads.h"
#include "analysis/summaries/window.h"
#include "bare/text.h"
#include "base/parallel.h"
#include "capture/epochs/summaries.h"
#include "capture/epochs/summed_range.h"
#include "capture/epochs/tallies.h"
#include "capture/recorded_settings.h"
#include "capture/sums/stored_totals.h"

// Any thread has this much CPU time without a sample: its start, and its work after the last one.
#define LEAST_UNSAMPLED_NS (20 * NS_PER_MS)
#define LEAST_MISSED_SAMPLES 5

// A parked thread works less, and sleeps more, than these shares of its life.
#define PARKED_WORK_PERCENT 1
#define PARKED_SLEEP_PERCENT 80

struct profile_cache {
    struct {
        void *result;
        void (*release)(void *);
    } kinds[CACHED_KINDS];
};

// The profile's lists, while they can still grow.
struct loading {
    const struct settings *settings;
    VEC(struct known_function) functions;
    VEC(struct scope) scopes;
    struct map function_index;
};

static void number_functions(struct loading *work, struct profile_part *part)
{
    struct map *index = &work->function_index;
    const struct catalog *catalog = part->catalog;
    uint32_t *numbers = NEW_ARRAY(uint32_t, function_count(catalog));
    part->functions = numbers;
    for (uint32_t id = 1; id < function_count(catalog); id++) {
        const struct function_item *item = function_at(catalog, id);
        const char *name = catalog_text(catalog, item->name),
                   *module = function_module_name(catalog, id);
        uint64_t key = hash_word(hash_bytes(name, strlen(name)) + item->kind) ^
                       hash_bytes(module, strlen(module));
        if (!map_get(index, key)) {
            map_put(index, key, work->functions.count);
            VEC_PUSH(work->functions, {.name = name,
                                       .bare_name = catalog_text(catalog, function_bare_name(item)),
                                       .module = module,
                                       .kind = (enum function_kind)item->kind});
        }
        numbers[id] = (uint32_t)map_get(index, key);
        struct known_function *function = &work->functions.items[numbers[id]];
        function->partial |= item->demoted != 0;
        if (item->source)
            function->source = catalog_text(catalog, item->source);
        if (item->file && !function->file) {
            function->file = catalog_text(catalog, item->file);
            function->line = item->line;
        }
        function_classify(function, catalog, item);
    }
}

uint64_t profile_track_ns(const struct profile_part *part, const struct track_item *track)
{
    uint64_t end_ns = track->end_ns ? track->end_ns : part->capture->end_ns;
    return excess(MIN(end_ns, part->filter->to_ns),
                  MAX(track->start_ns, part->filter->from_ns) +
                      part->tracks[track - track_at(part->catalog, 0)].stopped_ns);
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

static void sum_tracks(struct loading *work, struct profile_part *part, bool has_stored_totals)
{
    const struct catalog *catalog = part->catalog;
    struct track_totals *tracks = NEW_ARRAY(struct track_totals, track_count(catalog));
    part->tracks = tracks;
    VEC_EACH (weight, part->totals.weights) {
        struct track_totals *totals = &tracks[weight->track];
        totals->samples += weight->samples;
        totals->cut_samples += weight->cut_samples;
        totals->cpu_ns += weight->cpu_ns;
        totals->blocked_ns += weight->blocked_ns;
    }
    SCOPED(map_free) struct map stuck = stuck_threads(catalog, &part->totals);
    SCOPED_MEMORY uint64_t *stopped_ns =
        pauses_stopped_ns(&part->totals.pauses, catalog, part->filter->from_ns,
                          MIN(part->filter->to_ns, part->capture->end_ns));
    for (uint32_t id = 1; id < track_count(catalog); id++) {
        const struct track_item *track = track_at(catalog, id);
        struct track_totals *totals = &tracks[id];
        totals->stopped_ns = has_stored_totals ? track->stopped_ns : stopped_ns[id];
        uint64_t life_ns = profile_track_ns(part, track);
        totals->parked = track->kind == TRACK_THREAD && track->tid != track->pid &&
                         !map_get(&stuck, id) &&
                         100 * totals->cpu_ns <= PARKED_WORK_PERCENT * life_ns &&
                         100 * totals->blocked_ns > PARKED_SLEEP_PERCENT * life_ns;
        if (work->settings->per == PER_PROCESS && track->kind == TRACK_THREAD) {
            totals->scope = tracks[track->parent].scope;
        } else if (work->settings->per != PER_RUN) {
            totals->scope = (uint32_t)work->scopes.count;
            VEC_PUSH(work->scopes, {.catalog = catalog, .track = track});
        }
    }
}

// A merged capture has the totals of the whole run, but not its pauses.
static bool can_use_stored_totals(const struct settings *settings, const struct capture *capture)
{
    const struct catalog *catalog = &capture->catalog;
    return (fact_value(catalog, FACT_SUMMARY_ONLY) && !capture->epochs.count) ||
           (fact_value(catalog, FACT_REDUCED) && !settings->from && !settings->to &&
            !fact_value(catalog, FACT_EVER_STOPPED));
}

// Calls without a slice have no time or thread to be filtered by, so their rows lack them.
static void mark_unsliced(struct loading *work, const struct profile *profile,
                          const struct profile_part *part)
{
    for (uint32_t id = 1; id < tally_count(part->catalog); id++) {
        const struct tally_item *tally = tally_at(part->catalog, id);
        if (tally->kind == TALLY_CALLS && tally->function && part->filter->tracks[tally->track] &&
            !profile_counts_unsliced(profile, part, tally))
            work->functions.items[part->functions[tally->function]].lacks_calls = true;
    }
}

struct summing {
    const struct profile *profile;
    struct profile_part *parts;
    struct pass_part *left; // for the pass over the events
};

static void load_part(void *context, size_t index)
{
    const struct summing *work = context;
    const struct filter *filter = &work->profile->filters[index];
    const struct capture *capture = &work->profile->run.items[index];
    struct profile_part *part = &work->parts[index];
    *part =
        (struct profile_part){.capture = capture, .catalog = &capture->catalog, .filter = filter};
    recorded_settings_load(part->catalog, &part->recorded);
    if (filter->narrows_tallies)
        part->catalog = catalog_narrowed(capture, filter->from_ns, filter->to_ns);
    if (summed_range_load(capture, filter->from_ns, filter->to_ns, &part->totals) ||
        epochs_sum(capture, filter->from_ns, filter->to_ns, &part->totals))
        return;
    bool is_summed = can_use_stored_totals(work->profile->settings, capture);
    // The stored totals of a merged capture are of the very events that are summed again.
    if (is_summed || !fact_value(part->catalog, FACT_REDUCED))
        totals_load(&part->totals, part->catalog);
    else
        totals_init(&part->totals);
    if (!is_summed)
        work->left[index] = (struct pass_part){
            .totals = &part->totals, .from_ns = filter->from_ns, .to_ns = filter->to_ns};
}

static struct profile_part *sum_parts(struct profile *profile, profile_consumer *also)
{
    const struct run *run = &profile->run;
    struct profile_part *parts = NEW_ARRAY(struct profile_part, run->count);
    SCOPED_MEMORY struct pass_part *summed = NEW_ARRAY(struct pass_part, run->count);
    parallel_for(run->count, load_part,
                 &(struct summing){.profile = profile, .parts = parts, .left = summed});
    profile->parts = (__typeof__(profile->parts)){parts, run->count};
    // Where there is too much to read, the consumer later takes an excerpt.
    also = run_event_bytes(run) <= profile->settings->read_budget ? also : NULL;
    struct pass_consumer consumer = also ? also(profile) : (struct pass_consumer){0};
    run_pass(run, (struct pass){
                      .parts = summed, .consumers = &consumer, .consumer_count = also != NULL});
    return parts;
}

static struct error *load(struct profile *profile, const struct run *run,
                          const struct settings *settings, profile_consumer *also,
                          bool with_tallies)
{
    *profile =
        (struct profile){.settings = settings, .run = *run, .cache = NEW(struct profile_cache)};
    TRY(filters_make(&profile->filters, run, settings));
    for (size_t i = 0; i < run->count; i++)
        profile->filters[i].narrows_tallies &= with_tallies;
    struct profile_part *parts = sum_parts(profile, also);
    struct loading work = {.settings = settings};
    VEC_PUSH(work.functions, {.name = "", .bare_name = "", .module = ""});
    VEC_ADD(work.scopes);
    for (struct profile_part *part = parts; part < parts + run->count; part++) {
        part->counters = totals_by_counter(&part->totals, part->catalog);
        number_functions(&work, part);
        sum_tracks(&work, part, can_use_stored_totals(settings, part->capture));
        mark_unsliced(&work, profile, part);
    }
    map_free(&work.function_index);
    profile->functions =
        (__typeof__(profile->functions)){work.functions.items, work.functions.count};
    profile->scopes = (__typeof__(profile->scopes)){work.scopes.items, work.scopes.count};
    VEC_EACH (function, profile->functions)
        profile->has_mpi |= function_is_mpi(function);
    return NULL;
}

struct error *profile_load(struct profile *profile, const struct run *run,
                           const struct settings *settings)
{
    return load(profile, run, settings, NULL, true);
}

struct error *profile_load_with(struct profile *profile, const struct run *run,
                                const struct settings *settings, profile_consumer *also)
{
    return load(profile, run, settings, also, true);
}

struct error *profile_load_stacks(struct profile *profile, const struct run *run,
                                  const struct settings *settings)
{
    return load(profile, run, settings, NULL, false);
}

void profile_free(struct profile *profile)
{
    for (size_t kind = 0; profile->cache && kind < CACHED_KINDS; kind++)
        if (profile->cache->kinds[kind].result)
            profile->cache->kinds[kind].release(profile->cache->kinds[kind].result);
    free(profile->cache);
    VEC_EACH (loaded, profile->parts) {
        struct profile_part part = *loaded;
        free((void *)part.functions);
        free((void *)part.tracks);
        free((void *)part.counters);
        if (part.filter->narrows_tallies)
            catalog_narrowed_free((struct catalog *)part.catalog);
        settings_free(&part.recorded);
        totals_free(&part.totals);
    }
    filters_free(profile->filters, profile->run.count);
    free((void *)profile->parts.items);
    free((void *)profile->functions.items);
    free((void *)profile->scopes.items);
}

void *profile_cached(const struct profile *profile, enum cached kind)
{
    return profile->cache->kinds[kind].result;
}

void *profile_keep(const struct profile *profile, enum cached kind, void *result,
                   void (*release)(void *))
{
    profile->cache->kinds[kind].release = release;
    return profile->cache->kinds[kind].result = result;
}

bool profile_cuts_stacks(const struct profile *profile)
{
    return profile->ends_stacks_at_mpi && profile->has_mpi;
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
    return tally->kind == TALLY_CALLS && tally->function && part->filter->tracks[tally->track] &&
           !part_cuts_tallies(part) && !profile->settings->thread.count;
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
        VEC_EACH (weight, part->totals.weights) {
            stack.part = part;
            stack.weight = weight;
            stack.track = &part->tracks[stack.weight->track];
            if (!part->filter->tracks[stack.weight->track])
                continue;
            frames_of_stack(part->catalog, stack.weight->stack, &stack.frames);
            stack.functions.count = 0;
            VEC_EACH (frame, stack.frames) {
                VEC_PUSH(stack.functions,
                         part->functions[frame_at(part->catalog, *frame)->function]);
                if (profile_cuts_stacks(profile) &&
                    function_is_mpi(&profile->functions.items[VEC_LAST(stack.functions)]))
                    stack.frames.count = stack.functions.count;
            }
            take(context, &stack);
        }
    }
    VEC_FREE(stack.frames);
    VEC_FREE(stack.functions);
}
