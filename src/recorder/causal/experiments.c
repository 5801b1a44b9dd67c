#include "recorder/causal/experiments.h"

#include <math.h>

#include "base/files.h"
#include "binary/elf/debug_file.h"
#include "capture/reader.h"
#include "recorder/causal/candidates.h"
#include "recorder/causal/progress.h"
#include "recorder/causal/python_places.h"
#include "recorder/core/control_page.h"
#include "recorder/core/recording.h"
#include "recorder/symbols/module_files.h"

// Points whose visits come without their time are read this often, which bounds their error.
#define POLL_NS NS_PER_MS
#define IDLE_POLL_NS (10 * NS_PER_MS)
// The visit under way when the delays change is mixed, so the next one is waited for too.
#define SETTLING_VISITS 2
// For a measurement: enough to even out single visits, and still many experiments in a run.
#define WANTED_VISITS 4
// After this long, one visit will do, and a point with none is given up for another.
#define VISIT_TIMEOUT_NS (2 * NS_PER_S)
// A long run can afford experiments that outlast the filling of its queues.
#define LENGTHS_PER_RUN 400
#define LONGEST_NS (5 * NS_PER_S)
// End to end, a baseline is repeated after so many experiments, to follow drift.
#define RUNS_PER_BASELINE 3
// Of an unsteady measurement, so that a program that never settles still gets results.
#define MOST_RETRIES 12
// A measurement that usually has fewer waits than this can lack them by chance. A queue gives about
// one a visit.
#define LEAST_WAITS (WANTED_VISITS / 2.0)
// Reading DWARF takes some tenths of a second, which no longer shows in a run of this length.
#define DEFERRED_NAMES_NS (30 * NS_PER_S)

enum stage { STAGE_IDLE, STAGE_SETTLING, STAGE_MEASURING, STAGE_WHOLE_RUN };

struct experiments {
    struct sink *out;
    const struct module_table *modules;
    uint64_t first_start_ns; // of any thread
    struct causal_page *page;
    struct candidates candidates;
    struct progress progress;
    id_vec speedups;
    enum stage stage;
    uint64_t stage_ns, stage_delay_ticks, stage_samples, stage_waits;
    unsigned retries;
    double usual_waits, last_waits; // for each visit
    size_t lead;                    // the progress point that the pair goes by

    struct experiment_item chosen; // the half of the pair that has the speed-up
    uint32_t place;
    bool is_baseline, is_second;
    double costs[2]; // of the speed-up and the baseline
    double last_baseline;
};

static uint64_t to_ns(const struct experiments *experiments, uint64_t ticks)
{
    return ticks_scaled(ticks, timebase_mean_slope(&experiments->out->time));
}

// If the program has been rebuilt, the earlier run's addresses and baselines mean nothing.
static bool is_of_other_build(const struct catalog *earlier)
{
    SCOPED(map_free) struct map seen = {0};
    for (uint32_t id = 1; id < place_count(earlier); id++) {
        uint64_t number = place_at(earlier, id)->module;
        if (map_get(&seen, number))
            continue;
        map_put(&seen, number, 1);
        const struct module_item *module = module_at(earlier, number);
        SCOPED(elf_image_close) struct elf_image image;
        error_free(elf_image_open(&image, catalog_text(earlier, module->path)));
        SCOPED_MEMORY char *build_id = is_python_key(place_at(earlier, id)->address)
                                           ? python_source_id(catalog_text(earlier, module->path))
                                           : build_id_text(image.build_id);
        if (*build_id && !text_equal(build_id, catalog_text(earlier, module->build_id)))
            return true;
    }
    return false;
}

// Takes over from the latest run in the folder, which has the places of all runs before it.
static void inherit(struct experiments *experiments, const char *capture_path)
{

    SCOPED_MEMORY char *folder = path_folder(capture_path);
    SCOPED(run_close) capture_vec run = {0};
    SCOPED(text_vec_free) text_vec files = {0};
    error_free(run_list_files(folder, &files));
    VEC_EACH (file, files)
        if (strcmp(*file, capture_path) != 0)
            error_free(run_add_file(&run, *file));
    const struct catalog *latest = NULL;
    VEC_EACH (capture, run)
        if (capture->complete &&
            text_equal(fact_text(&capture->catalog, FACT_CAUSAL),
                       fact_text(experiments->out->catalog, FACT_CAUSAL)) &&
            (!latest || fact_value(&capture->catalog, FACT_CALENDAR_NS) >
                            fact_value(latest, FACT_CALENDAR_NS)))
            latest = &capture->catalog;
    if (!latest || is_of_other_build(latest))
        return;
    const char *const carried[] = {FACT_WHOLE_BASELINES, FACT_WHOLE_BASELINES_NS,
                                   FACT_WHOLE_EXPERIMENTS};
    for (size_t i = 0; i < COUNT_OF(carried); i++)
        fact_set(experiments->out->catalog, carried[i], fact_value(latest, carried[i]));
    candidates_inherit(&experiments->candidates, latest);
}

static bool choose(struct experiments *experiments)
{
    candidates_update(&experiments->candidates);
    const struct candidate_place *place =
        experiments->speedups.count ? candidates_choose(&experiments->candidates) : NULL;
    if (!place)
        return false;
    const struct place_item *item =
        place_at(experiments->out->catalog, experiments->place = place->item);
    // Speed-ups are tried from the middle of their list on, so that a first result says something.
    experiments->chosen = (struct experiment_item){
        .location = item->location,
        .speedup_pct = experiments->speedups.items[(item->tried + experiments->speedups.count / 2) %
                                                   experiments->speedups.count],
        .pair = experiments->chosen.pair + 1,
        .known_ns = place->known_ns};
    struct causal_page *page = experiments->page;
    STORE(page->file, 0);
    page->range_count = (uint32_t)MIN(place->ranges.count, MAX_SELECTED_RANGES);
    for (uint32_t i = 0; i < page->range_count; i++)
        page->ranges[i] = (struct selected_range){.start = place->ranges.items[i].start,
                                                  .end = place->ranges.items[i].end};
    if (is_python_key(item->address))
        STORE(page->file, experiments->out->settings->causal_mode == CAUSAL_BY_LINE
                              ? SELECTS_PYTHON_LINE
                              : SELECTS_PYTHON_FUNCTION);
    FETCH_ADD(page->selection, 1);
    return true;
}

// The module may not have been loaded yet.
static void point_at_module(struct experiments *experiments)
{
    const struct catalog *catalog = experiments->out->catalog;
    const char *path = catalog_text(
        catalog, module_at(catalog, place_at(catalog, experiments->place)->module)->path);
    VEC_EACH (file, experiments->modules->files)
        if (experiments->place && text_equal((*file)->path, path))
            STORE(experiments->page->file, (*file)->number);
}

static void enter_stage(struct experiments *experiments, enum stage stage)
{
    experiments->stage = stage;
    experiments->stage_ns = sink_now_ns(experiments->out);
    experiments->stage_delay_ticks = LOAD(experiments->page->delay_ticks);
    experiments->stage_waits = LOAD(experiments->page->waits);
    experiments->stage_samples = LOAD(experiments->page->selected_samples);
    VEC_EACH (point, experiments->progress.points)
        point->at_start = point->now;
    STORE(experiments->page->speedup_pct, stage == STAGE_IDLE || experiments->is_baseline
                                              ? 0
                                              : (uint32_t)experiments->chosen.speedup_pct);
}

struct experiments *experiments_begin(struct sink *out, struct experiment_parts parts)
{
    const struct settings *settings = out->settings;
    if (!settings->causal || !parts.control->page)
        return NULL;
    struct experiments *experiments = NEW(struct experiments);
    *experiments = (struct experiments){
        .out = out,
        .modules = parts.modules,
        .page = (struct causal_page *)((char *)parts.control->page + CAUSAL_PAGE_OFFSET),
        .candidates = {.out = out, .control = parts.control, .selection = parts.selection},
        .progress = {.out = out,
                     .processes = parts.processes,
                     .modules = parts.modules,
                     .names = parts.names,
                     .probes = parts.probes}};
    if (settings->baseline == BASELINE_ALWAYS)
        VEC_PUSH(experiments->speedups, 0);
    else
        error_free(settings_speedups(settings, &experiments->speedups));
    fact_set_text(experiments->out->catalog, FACT_CAUSAL,
                  settings->causal_mode == CAUSAL_BY_LINE ? "line" : "function");
    experiments->page->root_pid = parts.recording->root_pid;
    progress_begin(&experiments->progress, experiments->page);
    inherit(experiments, parts.recording->capture_path);
    uint64_t baselines = fact_value(experiments->out->catalog, FACT_WHOLE_BASELINES);
    if (!settings->end_to_end && !baselines)
        return experiments;
    bool is_due = baselines * RUNS_PER_BASELINE <
                  RUNS_PER_BASELINE + fact_value(experiments->out->catalog, FACT_WHOLE_EXPERIMENTS);
    experiments->is_baseline =
        (settings->baseline == BASELINE_AUTO ? is_due : settings->baseline == BASELINE_ALWAYS) ||
        !choose(experiments);
    enter_stage(experiments, STAGE_WHOLE_RUN);
    return experiments;
}

void experiments_take_thread_start(struct experiments *experiments, uint64_t ns)
{
    if (experiments && !experiments->first_start_ns)
        experiments->first_start_ns = ns;
}

void experiments_take_stack(struct experiments *experiments, uint32_t stack, uint64_t ns)
{
    if (experiments)
        candidates_take_stack(&experiments->candidates, stack, ns);
}

static uint32_t add_experiment(struct experiments *experiments, uint64_t duration_ns)
{
    struct experiment_item item = experiments->chosen;
    item.speedup_pct = experiments->is_baseline ? 0 : item.speedup_pct;
    item.start_ns = experiments->stage_ns;
    item.duration_ns = duration_ns;
    item.delay_ns =
        to_ns(experiments, LOAD(experiments->page->delay_ticks) - experiments->stage_delay_ticks);
    item.selected_samples = LOAD(experiments->page->selected_samples) - experiments->stage_samples;
    return experiment_add(experiments->out->catalog, item);
}

static void finish_half(struct experiments *experiments, const struct known_point *lead)
{
    uint64_t duration_ns =
        to_ns(experiments, excess(lead->now.visit_ticks, lead->at_start.visit_ticks));
    uint32_t experiment = add_experiment(experiments, duration_ns);
    VEC_EACH (point, experiments->progress.points) {
        bool is_latency = point_is_latency(point);
        struct visits_item visits = {
            .experiment = experiment,
            .point = point->function,
            .is_latency = is_latency,
            .leads = point == lead,
            .count = point->now.visits - point->at_start.visits,
            .time_ns = is_latency ? to_ns(experiments, excess(point->now.latency_ticks,
                                                              point->at_start.latency_ticks))
                                  : duration_ns};
        if (visits.count)
            visits_add(experiments->out->catalog, visits);
        if (point == lead)
            experiments->costs[experiments->is_baseline] =
                (double)MAX(visits.time_ns, 1) / (double)visits.count;
    }
    if (!EXCHANGE(experiments->is_second, true)) {
        experiments->is_baseline = !experiments->is_baseline;
        enter_stage(experiments, STAGE_SETTLING);
        return;
    }
    double baseline = experiments->costs[1], drift = 2 * (baseline - experiments->last_baseline) /
                                                     (baseline + experiments->last_baseline);
    candidates_score(&experiments->candidates, experiments->place,
                     fmax(1 - experiments->costs[0] / baseline, -1),
                     (double)experiments->chosen.speedup_pct / 100);
    experiments->candidates.noise_sum += experiments->last_baseline > 0 ? drift * drift : 0;
    experiments->candidates.noise_count += experiments->last_baseline > 0;
    experiments->last_baseline = baseline;
    enter_stage(experiments, STAGE_IDLE);
}

static void begin_pair(struct experiments *experiments, uint64_t ns)
{
    const struct known_point *lead =
        progress_best(&experiments->progress, excess(ns, VISIT_TIMEOUT_NS));
    if (!lead || !choose(experiments))
        return;
    experiments->lead = (size_t)(lead - experiments->progress.points.items);
    experiments->is_baseline = experiments->chosen.pair == 1 || hash_word(ns) & 1;
    experiments->is_second = false;
    enter_stage(experiments, STAGE_SETTLING);
}

static uint64_t stage_length_ns(const struct experiments *experiments, uint64_t ns)
{
    uint64_t length_ns =
        MAX(experiments->out->settings->experiment_length,
            MIN((ns - experiments->out->time.origin.ns) / LENGTHS_PER_RUN, LONGEST_NS));
    return experiments->stage == STAGE_SETTLING ? length_ns / 4 : length_ns;
}

// While a queue fills or drains, the threads at both of its ends run without waiting, at a pace
// that cannot last. So a measurement with far fewer waits than usual is made again, until they are
// back or have settled at another rate.
static bool is_steady(struct experiments *experiments, uint64_t visits)
{
    double waits =
               (double)(LOAD(experiments->page->waits) - experiments->stage_waits) / (double)visits,
           usual = experiments->usual_waits, last = experiments->last_waits;
    experiments->last_waits = waits;
    bool steady =
        !experiments->retries
            ? waits >= 0.7 * usual
            : waits >= 0.9 * usual || (waits > 0.1 * usual && fabs(waits - last) < 0.25 * waits);
    if (!steady && usual * (double)visits >= LEAST_WAITS && experiments->retries++ < MOST_RETRIES)
        return false;
    experiments->retries = 0;
    if (experiments->is_baseline)
        experiments->usual_waits = usual > 0 ? (usual + waits) / 2 : waits;
    return true;
}

static void advance(struct experiments *experiments, uint64_t ns, uint64_t earlier_visits)
{
    const struct known_point *lead = &experiments->progress.points.items[experiments->lead],
                             *other =
                                 progress_best(&experiments->progress, ns - VISIT_TIMEOUT_NS / 4);
    uint64_t visits = lead->now.visits - lead->at_start.visits, age_ns = ns - experiments->stage_ns;
    uint64_t wanted = age_ns > VISIT_TIMEOUT_NS              ? 1
                      : experiments->stage == STAGE_SETTLING ? SETTLING_VISITS
                                                             : WANTED_VISITS;
    if (other && other->kind <= lead->kind &&
        other->now.visits - other->at_start.visits > WANTED_VISITS &&
        ns > lead->visited_ns + VISIT_TIMEOUT_NS)
        enter_stage(experiments, STAGE_IDLE);
    else if (lead->now.visits == earlier_visits || visits < wanted ||
             age_ns < stage_length_ns(experiments, ns))
        return;
    else if (experiments->stage == STAGE_SETTLING || !is_steady(experiments, visits))
        enter_stage(experiments, STAGE_MEASURING);
    else
        finish_half(experiments, lead);
}

uint64_t experiments_step(struct experiments *experiments)
{

    if (!experiments)
        return UINT64_MAX;
    uint64_t ns = sink_now_ns(experiments->out);
    bool is_in_pair = experiments->stage == STAGE_SETTLING || experiments->stage == STAGE_MEASURING,
         polls = false;
    uint64_t earlier_visits =
        is_in_pair ? experiments->progress.points.items[experiments->lead].now.visits : 0;
    progress_read(&experiments->progress);
    if (is_in_pair)
        advance(experiments, ns, earlier_visits);
    if (experiments->stage == STAGE_IDLE)
        begin_pair(experiments, ns);
    point_at_module(experiments);
    VEC_EACH (point, experiments->progress.points)
        polls |= point->is_polled && point->now.visits;
    return experiments->stage == STAGE_WHOLE_RUN ? UINT64_MAX
                                                 : ns + (polls ? POLL_NS : IDLE_POLL_NS);
}

// Without a progress point, the run will be the first baseline.
static bool is_timed_whole(const struct experiments *experiments)
{
    return experiments->stage == STAGE_WHOLE_RUN || !progress_best(&experiments->progress, 0);
}

// An experiment's pauses leave processors idle and a baseline has none, so whatever the recorder
// does meanwhile would show as a gain.
bool experiments_defer_names(const struct experiments *experiments)
{
    return experiments && is_timed_whole(experiments) &&
           sink_now_ns(experiments->out) < experiments->out->time.origin.ns + DEFERRED_NAMES_NS;
}

static void finish_whole_run(struct experiments *experiments)
{

    struct catalog *catalog = experiments->out->catalog;
    uint64_t exit_ticks = LOAD(experiments->page->exit_ticks);
    if (!exit_ticks) {
        catalog_note(catalog, "a run was killed, and does not count as an experiment");
        return;
    }
    const char *command = fact_text(catalog, FACT_COMMAND);
    SCOPED_MEMORY char *program = text_copy_part(command, strcspn(command, " "));
    experiments->is_baseline |= experiments->stage != STAGE_WHOLE_RUN;
    experiments->stage_ns = experiments->first_start_ns;
    experiments->chosen.pair = 0;
    // By the clock of the thread that exited: others may have gone on earning delays since.
    uint64_t duration_ns =
        excess(timebase_ns(&experiments->out->time, exit_ticks), experiments->stage_ns);
    visits_add(catalog,
               (struct visits_item){.experiment = add_experiment(experiments, duration_ns),
                                    .point = catalog_function(catalog, text_base_name(program), 0,
                                                              FUNCTION_PROGRESS),
                                    .is_latency = false,
                                    .leads = true,
                                    .count = 1,
                                    .time_ns = duration_ns});
    fact_increase(catalog, experiments->is_baseline ? FACT_WHOLE_BASELINES : FACT_WHOLE_EXPERIMENTS,
                  1);
    fact_increase(catalog, FACT_WHOLE_BASELINES_NS, experiments->is_baseline ? duration_ns : 0);
    fact_set(catalog, FACT_FELL_BACK, !experiments->out->settings->end_to_end);
    if (!experiments->is_baseline)
        candidates_score(&experiments->candidates, experiments->place,
                         1 - (double)duration_ns *
                                 (double)fact_value(catalog, FACT_WHOLE_BASELINES) /
                                 (double)MAX(fact_value(catalog, FACT_WHOLE_BASELINES_NS), 1),
                         (double)experiments->chosen.speedup_pct / 100);
}

void experiments_end(struct experiments *experiments)
{

    if (!experiments)
        return;
    STORE(experiments->page->speedup_pct, 0);
    progress_read(&experiments->progress);
    candidates_update(&experiments->candidates);
    if (is_timed_whole(experiments))
        finish_whole_run(experiments);
    progress_end(&experiments->progress);
    candidates_free(&experiments->candidates);
    VEC_FREE(experiments->speedups);
    free(experiments);
}
