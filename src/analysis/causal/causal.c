#include "analysis/causal/causal.h"

#include <math.h>

#include "analysis/causal/causal_runs.h"
#include "bare/text.h"

// Whether there is enough data depends only on the locations that a user would act on.
#define JUDGED_CURVES 3
#define LEAST_EXPERIMENTS 3
#define LEAST_HARM 0.01
// Sampling and pausing disturb a program by about this much, however many experiments there are.
#define METHOD_MARGIN 0.01

struct gathering {
    struct causal_analysis *analysis;
    struct map curves, leads; // by their names; how often each point has led
    real_vec baselines;
    const struct catalog *warm_up; // or NULL
};

static uint64_t hash_text(const char *text)
{
    return hash_bytes(text, strlen(text));
}

static struct prediction *prediction_for(struct gathering *work, const struct catalog *catalog,
                                         const struct visits_item *visits)
{
    const struct experiment_item *experiment = experiment_at(catalog, visits->experiment);
    const char *location = catalog_text(catalog, experiment->location),
               *point = catalog_text(catalog, function_at(catalog, visits->point)->name);
    uint64_t point_key = hash_text(point) + visits->is_latency,
             key = hash_word(hash_text(location)) ^ point_key;
    map_put(&work->leads, point_key, MAX(map_get(&work->leads, point_key), 1) + visits->leads);
    if (!map_get(&work->curves, key)) {
        VEC_PUSH(work->analysis->curves,
                 {.location = location, .point = point, .is_latency = visits->is_latency});
        map_put(&work->curves, key, work->analysis->curves.count);
    }
    struct causal_curve *curve = &work->analysis->curves.items[map_get(&work->curves, key) - 1];
    VEC_EACH (prediction, curve->predictions)
        if (prediction->speedup_pct == experiment->speedup_pct)
            return prediction;
    VEC_PUSH(curve->predictions, {.speedup_pct = experiment->speedup_pct});
    return &VEC_LAST(curve->predictions);
}

static double cost_of(const struct visits_item *visits)
{
    return (double)MAX(visits->time_ns, 1) / (double)MAX(visits->count, 1);
}

// Code that first ran late cannot have gained anything before.
static double active_share(const struct catalog *catalog, const struct experiment_item *experiment)
{
    const struct experiment_item *first = experiment_at(catalog, 1),
                                 *last = experiment_at(catalog, experiment_count(catalog) - 1);
    uint64_t end_ns = last->start_ns + last->duration_ns + last->delay_ns;
    return (double)excess(end_ns, MAX(experiment->known_ns, first->start_ns)) /
           (double)MAX(excess(end_ns, first->start_ns), 1);
}

static void gather(struct gathering *work, const struct catalog *catalog)
{
    SCOPED(map_free) struct map baselines = {0};
    for (uint32_t id = 1; id < visits_count(catalog); id++) {
        const struct visits_item *visits = visits_at(catalog, id);
        const struct experiment_item *experiment = experiment_at(catalog, visits->experiment);
        if (!experiment->speedup_pct && experiment->pair)
            map_put(&baselines, key_pair(experiment->pair, 2 * visits->point + visits->is_latency),
                    id);
        else if (!experiment->speedup_pct && catalog != work->warm_up)
            VEC_PUSH(work->baselines, cost_of(visits));
    }
    for (uint32_t id = 1; id < visits_count(catalog); id++) {
        const struct visits_item *visits = visits_at(catalog, id);
        const struct experiment_item *experiment = experiment_at(catalog, visits->experiment);
        uint64_t other =
            map_get(&baselines, key_pair(experiment->pair, 2 * visits->point + visits->is_latency));
        if (!experiment->speedup_pct || (experiment->pair && !other))
            continue;
        struct prediction *prediction = prediction_for(work, catalog, visits);
        double baseline = cost_of(visits_at(catalog, other));
        if (experiment->pair)
            VEC_PUSH(prediction->pairs,
                     {.changed = baseline +
                                 (cost_of(visits) - baseline) * active_share(catalog, experiment),
                      .baseline = baseline});
        else
            VEC_PUSH(prediction->runs, cost_of(visits));
    }
    for (uint32_t id = 1; id < experiment_count(catalog); id++) {
        work->analysis->experiments++;
        work->analysis->whole_runs += !experiment_at(catalog, id)->pair;
    }
}

static struct estimate estimate_of(const struct gathering *work,
                                   const struct prediction *prediction)
{
    struct estimate estimate = prediction->pairs.count ? estimate_paired(&prediction->pairs)
                               : work->baselines.count
                                   ? estimate_unpaired(&prediction->runs, &work->baselines)
                                   : (struct estimate){.gain = 0, .low = -1, .high = 1};
    estimate.low = fmin(fmax(estimate.low - METHOD_MARGIN, -1), estimate.gain);
    estimate.high = fmin(estimate.high + METHOD_MARGIN, 1);
    return estimate;
}

static int speedup_order(const void *a, const void *b)
{
    return ORDER_OF(((const struct prediction *)a)->speedup_pct,
                    ((const struct prediction *)b)->speedup_pct);
}

static void estimate_curve(const struct gathering *work, struct causal_curve *curve)
{
    struct prediction all = {0};
    double gains = 0, speedups = 0;
    VEC_SORT(curve->predictions, speedup_order);
    VEC_EACH (prediction, curve->predictions) {
        prediction->estimate = estimate_of(work, prediction);
        gains += prediction->estimate.gain * (double)prediction->estimate.count;
        speedups += (double)(prediction->speedup_pct * prediction->estimate.count) / 100;
        VEC_EACH (pair, prediction->pairs)
            VEC_PUSH(all.pairs, *pair);
        VEC_EACH (run, prediction->runs)
            VEC_PUSH(all.runs, *run);
    }
    curve->overall = estimate_of(work, &all);
    curve->score = gains / fmax(speedups, 0.01);
    VEC_FREE(all.pairs);
    VEC_FREE(all.runs);
}

static void curve_free(struct causal_curve *curve)
{
    VEC_EACH (prediction, curve->predictions) {
        VEC_FREE(prediction->pairs);
        VEC_FREE(prediction->runs);
    }
    VEC_FREE(curve->predictions);
    VEC_FREE(curve->wrappers);
}

// By the latest run, which knows of the earlier ones. A wrapper's own few experiments are dropped.
static void add_wrappers(struct causal_analysis *analysis, const struct catalog *catalog)
{
    SCOPED(map_free) struct map same_as = {0}, dropped = {0};
    for (uint32_t id = 1; catalog && id < place_count(catalog); id++)
        if (place_at(catalog, id)->same_as)
            map_put(&same_as, place_at(catalog, id)->location, place_at(catalog, id)->same_as);
    for (uint32_t id = 1; catalog && id < place_count(catalog); id++) {
        const struct place_item *place = place_at(catalog, id);
        uint64_t inner = place->same_as;
        for (size_t steps = 0; map_get(&same_as, inner) && steps < same_as.count; steps++)
            inner = map_get(&same_as, inner);
        VEC_EACH (curve, analysis->curves) {
            if (!inner || inner == place->location ||
                !text_equal(curve->location, catalog_text(catalog, inner)))
                continue;
            VEC_PUSH(curve->wrappers, catalog_text(catalog, place->location));
            map_put(&dropped, hash_text(VEC_LAST(curve->wrappers)), 1);
        }
    }
    size_t kept = 0;
    VEC_EACH (curve, analysis->curves) {
        if (map_get(&dropped, hash_text(curve->location)))
            curve_free(curve);
        else
            analysis->curves.items[kept++] = *curve;
    }
    analysis->curves.count = kept;
}

static int curve_order(const void *left, const void *right)
{
    const struct causal_curve *a = left, *b = right;
    int by_point = strcmp(a->point, b->point);
    return a->leads != b->leads             ? ORDER_OF(b->leads, a->leads)
           : by_point                       ? by_point
           : a->is_latency != b->is_latency ? ORDER_OF(a->is_latency, b->is_latency)
                                            : ORDER_OF(b->score, a->score);
}

void causal_analyze(struct causal_analysis *analysis, const struct profile *profile)
{
    *analysis = (struct causal_analysis){0};
    struct gathering work = {.analysis = analysis, .warm_up = causal_warm_up_run(profile)};
    const struct catalog *latest = causal_latest_run(profile);
    VEC_EACH (part, profile->parts) {
        if (causal_rebuilt_module(part->catalog, latest))
            continue;
        gather(&work, part->catalog);
        analysis->experiments_ns += excess(part->capture->end_ns, part->capture->start_ns);
    }
    analysis->is_end_to_end = analysis->whole_runs && analysis->whole_runs == analysis->experiments;
    add_wrappers(analysis, latest);
    struct map_entry leader = {0};
    for (size_t i = 0; i < work.leads.capacity; i++)
        leader = work.leads.entries[i].value > leader.value ? work.leads.entries[i] : leader;
    VEC_EACH (curve, analysis->curves) {
        curve->leads = hash_text(curve->point) + curve->is_latency == leader.key;
        estimate_curve(&work, curve);
    }
    VEC_SORT(analysis->curves, curve_order);
    map_free(&work.curves);
    map_free(&work.leads);
    VEC_FREE(work.baselines);
}

void causal_analysis_free(struct causal_analysis *analysis)
{
    VEC_EACH (curve, analysis->curves)
        curve_free(curve);
    VEC_FREE(analysis->curves);
}

bool curve_is_harmful(const struct causal_curve *curve)
{
    return curve->overall.high < -LEAST_HARM;
}

double causal_need(const struct causal_analysis *analysis)
{
    double have = 0, wanted = 0;
    for (size_t i = 0;
         i < MIN(analysis->curves.count, JUDGED_CURVES) && analysis->curves.items[i].leads; i++) {
        const struct causal_curve *curve = &analysis->curves.items[i];
        VEC_EACH (prediction, curve->predictions) {
            const struct estimate *estimate = &prediction->estimate;
            double deviation = estimate->count > 1 ? estimate->deviation : curve->overall.deviation;
            size_t count = MAX(estimate->count, LEAST_EXPERIMENTS);
            while (student_t(count - 1) * deviation >
                       (CAUSAL_WANTED_MARGIN - METHOD_MARGIN) * sqrt((double)count) &&
                   count < 1000000)
                count += 1 + count / 16;
            have += (double)estimate->count;
            wanted += (double)count;
        }
    }
    return have > 0 ? wanted / have : 0;
}

static const char *why_no_predictions(const struct profile *profile,
                                      const struct causal_analysis *analysis)
{
    bool has_places = false, has_samples = false, by_line = false;
    VEC_EACH (part, profile->parts) {
        has_places |= place_count(part->catalog) > 1;
        has_samples |= part->totals.weights.count > 0;
        by_line |= text_equal(fact_text(part->catalog, FACT_CAUSAL), "line");
    }
    if (!has_places && has_samples && by_line && profile_fact(profile, FACT_CAUSAL_IN_SCOPE))
        return "the code in scope has no debug information; build it with -g, or use --causal-mode "
               "function";
    if (!has_places && has_samples)
        return "no time was spent in the scope; widen -R, -E, -MR and -ME, add libraries with -MI, "
               "or use --causal-mode line if all the work is in main";
    if (analysis->is_end_to_end && has_places)
        return "each run is one experiment, and the first is a baseline; add --runs 20, or name a "
               "progress point with --progress FUNCTION";
    return "the run was too short for an experiment; give it more work, a progress point that is "
           "reached more often, or use --end-to-end --runs 20";
}

static void note_rebuilds(const struct profile *profile, text_vec *notes)
{
    const struct catalog *latest = causal_latest_run(profile);
    const char *module = NULL;
    size_t runs = 0;
    VEC_EACH (part, profile->parts) {
        const char *rebuilt = causal_rebuilt_module(part->catalog, latest);
        module = rebuilt ? rebuilt : module;
        runs += rebuilt != NULL;
    }
    if (runs)
        VEC_PUSH(*notes,
                 text_format("%s was built anew, so the predictions leave out %zu earlier run%s",
                             module, runs, runs > 1 ? "s" : ""));
}

void causal_add_notes(const struct profile *profile, text_vec *notes)
{
    bool is_causal = false, spans_nodes = false, uses_device = false;
    VEC_EACH (part, profile->parts) {
        uint64_t ranks = 0, expected = 0;
        for (uint32_t id = 1; id < track_count(part->catalog); id++) {
            uses_device |= track_at(part->catalog, id)->kind == TRACK_QUEUE;
            ranks += track_at(part->catalog, id)->ranks > 0;
            expected = MAX(expected, track_at(part->catalog, id)->ranks);
        }
        is_causal |= *fact_text(part->catalog, FACT_CAUSAL) != 0;
        spans_nodes |= ranks < expected;
    }
    if (!is_causal)
        return;
    SCOPED(causal_analysis_free) struct causal_analysis analysis;
    causal_analyze(&analysis, profile);
    if (profile_fact(profile, FACT_FELL_BACK))
        VEC_PUSH(*notes, text_copy("the program reached no progress point, so kymo fell back to "
                                   "end-to-end experiments"));
    if (!analysis.curves.count)
        VEC_PUSH(*notes,
                 text_format(NOTE_NO_PREDICTIONS ": %s", why_no_predictions(profile, &analysis)));
    if (spans_nodes)
        VEC_PUSH(*notes, text_copy("delays do not pass between nodes, so these predictions are "
                                   "unreliable; run all ranks on one node"));
    if (uses_device)
        VEC_PUSH(*notes, text_copy("delays do not hold up a GPU, so code that runs while it is "
                                   "busy may show a gain that is not real"));
    note_rebuilds(profile, notes);
}
