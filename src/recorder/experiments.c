#include "recorder/experiments.h"

#include <math.h>

#include "base/files.h"
#include "capture/reader.h"
#include "recorder/candidates.h"
#include "recorder/progress.h"

#define POLL_NS NS_PER_MS
#define IDLE_POLL_NS (10 * NS_PER_MS)
#define SETTLING_VISITS 2
#define WANTED_VISITS 4
#define PATIENCE_NS (2 * NS_PER_S) // for those visits
// A long run can afford experiments that outlast the filling of its queues.
#define LENGTHS_PER_RUN 400
#define LONGEST_NS (5 * NS_PER_S)
#define RUNS_PER_BASELINE 3
#define MOST_RETRIES 12

enum stage { STAGE_IDLE, STAGE_SETTLING, STAGE_MEASURING, STAGE_WHOLE_RUN };

struct experiments {
    struct recorder *recorder;
    struct causal_page *page;
    struct candidates candidates;
    struct progress progress;
    id_vec speedups;
    enum stage stage;
    uint64_t stage_ns, stage_delay_ticks, stage_samples, stage_waits;
    unsigned retries;
    double usual_waits, last_waits; // for each visit
    size_t lead;                    // the point that it goes by

    struct experiment_item chosen; // the half of the pair that has the speed-up
    uint32_t place;
    bool is_baseline, is_second;
    double costs[2]; // of the speed-up and the baseline
    double last_baseline;
};

static uint64_t to_ns(const struct experiments *work, uint64_t ticks)
{
    return ticks_scaled(ticks, timebase_mean_slope(&work->recorder->time));
}

// Its places are those of all runs before it too.
static void inherit(struct experiments *work)
{
    struct recorder *recorder = work->recorder;
    SCOPED_MEMORY char *folder = path_folder(recorder->recording->capture_path);
    SCOPED(run_close) capture_vec run = {0};
    SCOPED(text_vec_free) text_vec files = {0};
    error_free(run_list_files(folder, &files));
    VEC_EACH (file, files)
        if (strcmp(*file, recorder->recording->capture_path) != 0)
            error_free(run_add_file(&run, *file));
    const struct catalog *latest = NULL;
    VEC_EACH (capture, run)
        if (capture->complete &&
            text_equal(fact_text(&capture->catalog, FACT_CAUSAL),
                       fact_text(recorder->catalog, FACT_CAUSAL)) &&
            (!latest || fact_value(&capture->catalog, FACT_CALENDAR_NS) >
                            fact_value(latest, FACT_CALENDAR_NS)))
            latest = &capture->catalog;
    const char *const carried[] = {FACT_WHOLE_BASELINES, FACT_WHOLE_BASELINES_NS,
                                   FACT_WHOLE_EXPERIMENTS};
    for (size_t i = 0; latest && i < COUNT_OF(carried); i++)
        fact_set(recorder->catalog, carried[i], fact_value(latest, carried[i]));
    if (latest)
        candidates_inherit(&work->candidates, latest);
}

static bool choose(struct experiments *work)
{
    candidates_update(&work->candidates);
    const struct candidate_place *place =
        work->speedups.count ? candidates_choose(&work->candidates) : NULL;
    if (!place)
        return false;
    const struct place_item *item = place_at(work->recorder->catalog, work->place = place->item);
    // From the middle on, so that a first result says something.
    work->chosen = (struct experiment_item){
        item->location,
        work->speedups.items[(item->tried + work->speedups.count / 2) % work->speedups.count],
        work->chosen.pair + 1, place->known_ns};
    struct causal_page *page = work->page;
    STORE(page->file, 0);
    page->range_count = (uint32_t)MIN(place->ranges.count, MAX_SELECTED_RANGES);
    for (uint32_t i = 0; i < page->range_count; i++)
        page->ranges[i] =
            (struct selected_range){place->ranges.items[i].start, place->ranges.items[i].end};
    FETCH_ADD(page->selection, 1);
    return true;
}

// The module may not have been loaded yet.
static void point_at_module(struct experiments *work)
{
    const struct catalog *catalog = work->recorder->catalog;
    const char *path =
        catalog_text(catalog, module_at(catalog, place_at(catalog, work->place)->module)->path);
    VEC_EACH (file, work->recorder->files)
        if (work->place && text_equal((*file)->path, path))
            STORE(work->page->file, (*file)->number);
}

static void enter_stage(struct experiments *work, enum stage stage)
{
    work->stage = stage;
    work->stage_ns = recorder_now_ns(work->recorder);
    work->stage_delay_ticks = LOAD(work->page->delay_ticks);
    work->stage_waits = LOAD(work->page->waits);
    work->stage_samples = LOAD(work->page->selected_samples);
    VEC_EACH (point, work->progress.points)
        point->at_start = point->now;
    STORE(work->page->speedup_pct,
          stage == STAGE_IDLE || work->is_baseline ? 0 : (uint32_t)work->chosen.speedup_pct);
}

void experiments_begin(struct recorder *recorder)
{
    const struct settings *settings = recorder->settings;
    if (!settings->causal || !recorder->job.page)
        return;
    struct experiments *work = recorder->experiments = NEW(struct experiments);
    *work = (struct experiments){
        recorder, (struct causal_page *)((char *)recorder->job.page + CPU_PAGE_BYTES), {recorder}};
    if (settings->baseline == BASELINE_ALWAYS)
        VEC_PUSH(work->speedups, 0);
    else
        error_free(settings_speedups(settings, &work->speedups));
    fact_set_text(recorder->catalog, FACT_CAUSAL,
                  settings->causal_mode == CAUSAL_BY_LINE ? "line" : "function");
    progress_begin(&work->progress, recorder, work->page);
    inherit(work);
    uint64_t baselines = fact_value(recorder->catalog, FACT_WHOLE_BASELINES);
    if (!settings->end_to_end && !baselines)
        return;
    bool is_due = baselines * RUNS_PER_BASELINE <
                  RUNS_PER_BASELINE + fact_value(recorder->catalog, FACT_WHOLE_EXPERIMENTS);
    work->is_baseline =
        (settings->baseline == BASELINE_AUTO ? is_due : settings->baseline == BASELINE_ALWAYS) ||
        !choose(work);
    enter_stage(work, STAGE_WHOLE_RUN);
}

void experiments_take_stack(struct recorder *recorder, uint32_t stack, uint64_t ns)
{
    if (recorder->experiments)
        candidates_take_stack(&recorder->experiments->candidates, stack, ns);
}

static uint32_t add_experiment(struct experiments *work, uint64_t duration_ns)
{
    struct experiment_item item = work->chosen;
    item.speedup_pct = work->is_baseline ? 0 : item.speedup_pct;
    item.start_ns = work->stage_ns;
    item.duration_ns = duration_ns;
    item.delay_ns = to_ns(work, LOAD(work->page->delay_ticks) - work->stage_delay_ticks);
    item.selected_samples = LOAD(work->page->selected_samples) - work->stage_samples;
    return experiment_add(work->recorder->catalog, item);
}

static void finish_half(struct experiments *work, const struct known_point *lead)
{
    uint64_t duration_ns = to_ns(work, excess(lead->now.visit_ticks, lead->at_start.visit_ticks));
    uint32_t experiment = add_experiment(work, duration_ns);
    VEC_EACH (point, work->progress.points) {
        bool is_latency = point_is_latency(point);
        struct visits_item visits = {experiment,
                                     point->function,
                                     is_latency,
                                     point == lead,
                                     point->now.visits - point->at_start.visits,
                                     is_latency ? to_ns(work, excess(point->now.latency_ticks,
                                                                     point->at_start.latency_ticks))
                                                : duration_ns};
        if (visits.count)
            visits_add(work->recorder->catalog, visits);
        if (point == lead)
            work->costs[work->is_baseline] = (double)MAX(visits.time_ns, 1) / (double)visits.count;
    }
    if (!EXCHANGE(work->is_second, true)) {
        work->is_baseline = !work->is_baseline;
        enter_stage(work, STAGE_SETTLING);
        return;
    }
    double baseline = work->costs[1],
           drift = 2 * (baseline - work->last_baseline) / (baseline + work->last_baseline);
    candidates_score(&work->candidates, work->place, fmax(1 - work->costs[0] / baseline, -1),
                     (double)work->chosen.speedup_pct / 100);
    work->candidates.noise_sum += work->last_baseline > 0 ? drift * drift : 0;
    work->candidates.noise_count += work->last_baseline > 0;
    work->last_baseline = baseline;
    enter_stage(work, STAGE_IDLE);
}

static void begin_pair(struct experiments *work, uint64_t ns)
{
    const struct known_point *lead = progress_best(&work->progress, excess(ns, PATIENCE_NS));
    if (!lead || !choose(work))
        return;
    work->lead = (size_t)(lead - work->progress.points.items);
    work->is_baseline = work->chosen.pair == 1 || hash_word(ns) & 1;
    work->is_second = false;
    enter_stage(work, STAGE_SETTLING);
}

static uint64_t stage_length_ns(const struct experiments *work, uint64_t ns)
{
    uint64_t length_ns =
        MAX(work->recorder->settings->experiment_length,
            MIN((ns - work->recorder->time.origin.ns) / LENGTHS_PER_RUN, LONGEST_NS));
    return work->stage == STAGE_SETTLING ? length_ns / 4 : length_ns;
}

// While a queue fills or drains, the threads at both of its ends run without waiting, at a pace
// that cannot last. So a measurement with far fewer waits than usual is made again, until they are
// back or have settled at another rate.
static bool is_steady(struct experiments *work, uint64_t visits)
{
    double waits = (double)(LOAD(work->page->waits) - work->stage_waits) / (double)visits,
           usual = work->usual_waits, last = work->last_waits;
    work->last_waits = waits;
    bool steady = !work->retries ? waits >= 0.7 * usual
                                 : waits >= 0.9 * usual ||
                                       (waits > 0.1 * usual && fabs(waits - last) < 0.25 * waits);
    if (!steady && usual * (double)visits >= WANTED_VISITS && work->retries++ < MOST_RETRIES)
        return false;
    work->retries = 0;
    if (work->is_baseline)
        work->usual_waits = usual > 0 ? (usual + waits) / 2 : waits;
    return true;
}

static void advance(struct experiments *work, uint64_t ns, uint64_t earlier_visits)
{
    const struct known_point *lead = &work->progress.points.items[work->lead],
                             *other = progress_best(&work->progress, ns - PATIENCE_NS / 4);
    uint64_t visits = lead->now.visits - lead->at_start.visits, age_ns = ns - work->stage_ns;
    uint64_t wanted = age_ns > PATIENCE_NS            ? 1
                      : work->stage == STAGE_SETTLING ? SETTLING_VISITS
                                                      : WANTED_VISITS;
    if (other && other->kind <= lead->kind &&
        other->now.visits - other->at_start.visits > WANTED_VISITS &&
        ns > lead->visited_ns + PATIENCE_NS)
        enter_stage(work, STAGE_IDLE);
    else if (lead->now.visits == earlier_visits || visits < wanted ||
             age_ns < stage_length_ns(work, ns))
        return;
    else if (work->stage == STAGE_SETTLING || !is_steady(work, visits))
        enter_stage(work, STAGE_MEASURING);
    else
        finish_half(work, lead);
}

uint64_t experiments_step(struct recorder *recorder)
{
    struct experiments *work = recorder->experiments;
    if (!work)
        return UINT64_MAX;
    uint64_t ns = recorder_now_ns(recorder);
    bool is_in_pair = work->stage == STAGE_SETTLING || work->stage == STAGE_MEASURING,
         polls = false;
    uint64_t earlier_visits = is_in_pair ? work->progress.points.items[work->lead].now.visits : 0;
    progress_read(&work->progress);
    if (is_in_pair)
        advance(work, ns, earlier_visits);
    if (work->stage == STAGE_IDLE)
        begin_pair(work, ns);
    point_at_module(work);
    VEC_EACH (point, work->progress.points)
        polls |= point->is_polled && point->now.visits;
    return work->stage == STAGE_WHOLE_RUN ? UINT64_MAX : ns + (polls ? POLL_NS : IDLE_POLL_NS);
}

static void finish_whole_run(struct experiments *work)
{
    struct recorder *recorder = work->recorder;
    struct catalog *catalog = recorder->catalog;
    if (!recorder->last_exit_ns) {
        catalog_note(catalog, "a run was killed, and does not count as an experiment");
        return;
    }
    const char *command = fact_text(catalog, FACT_COMMAND);
    SCOPED_MEMORY char *program = text_copy_part(command, strcspn(command, " "));
    work->is_baseline |= work->stage != STAGE_WHOLE_RUN;
    work->stage_ns = recorder->first_start_ns;
    work->chosen.pair = 0;
    uint64_t duration_ns =
        excess(recorder->last_exit_ns, work->stage_ns + to_ns(work, LOAD(work->page->delay_ticks)));
    visits_add(catalog, (struct visits_item){add_experiment(work, duration_ns),
                                             catalog_function(catalog, text_base_name(program), 0,
                                                              FUNCTION_PROGRESS),
                                             false, true, 1, duration_ns});
    fact_increase(catalog, work->is_baseline ? FACT_WHOLE_BASELINES : FACT_WHOLE_EXPERIMENTS, 1);
    fact_increase(catalog, FACT_WHOLE_BASELINES_NS, work->is_baseline ? duration_ns : 0);
    fact_set(catalog, FACT_FELL_BACK, !recorder->settings->end_to_end);
    if (!work->is_baseline)
        candidates_score(&work->candidates, work->place,
                         1 - (double)duration_ns *
                                 (double)fact_value(catalog, FACT_WHOLE_BASELINES) /
                                 (double)MAX(fact_value(catalog, FACT_WHOLE_BASELINES_NS), 1),
                         (double)work->chosen.speedup_pct / 100);
}

void experiments_end(struct recorder *recorder)
{
    struct experiments *work = recorder->experiments;
    if (!work)
        return;
    STORE(work->page->speedup_pct, 0);
    progress_read(&work->progress);
    candidates_update(&work->candidates);
    if (work->stage == STAGE_WHOLE_RUN || !progress_best(&work->progress, 0))
        finish_whole_run(work);
    progress_end(&work->progress);
    candidates_free(&work->candidates);
    VEC_FREE(work->speedups);
    free(work);
    recorder->experiments = NULL;
}
