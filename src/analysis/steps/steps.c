#include "analysis/steps/steps.h"

#include "analysis/path/critical_path.h"
#include "analysis/summaries/attribution.h"
#include "analysis/summaries/frames.h"

// A rank is late if the others wait for this much of the step, on average.
#define LEAST_WAITED_PERCENT 10
// A cause explains this much of the time beyond a usual step's. The innermost such function is
// named.
#define LEAST_EXPLAINED_PERCENT 50
// Chance alone puts one sample more or less into a step.
#define LEAST_EXTRA_SAMPLES 2
// The usual steps are summed as one, under this number.
#define USUAL_STEPS UINT32_MAX

// Time on the path with one stack, in one slow step or in all usual ones.
struct step_weight {
    uint32_t step, stack;
    const struct profile_part *part;
    uint64_t ns;
};

typedef VEC(struct path_segment) segment_vec;

struct weighing {
    const struct step_series *series;
    const struct profile_part *part;
    segment_vec *segments; // by track of that part, on the run's clock
    VEC(struct step_weight) weights;
    struct map weight_numbers; // within that part
};

// A function's time in some steps, callees included.
struct function_time {
    uint64_t ns;
    uint32_t depth;
    size_t last_weight; // so that a recursive function counts once
};

// The graph of a single thread has no order, and that of a very long run leaves out most steps.
static const struct critical_path *usable_path(const struct profile *profile)
{
    const struct wait_graph *graph = profile_graph(profile);
    return graph->has_order && stretches_coverage(&graph->stretches) == 1 ? profile_path(profile)
                                                                          : NULL;
}

static uint64_t graph_ns(const struct wait_graph *graph, uint64_t run_ns)
{
    return stretches_recorded_ns(&graph->stretches, run_ns);
}

static const struct track_item *process_of(const struct wait_graph *graph, uint32_t track)
{
    return graph->tracks.items[graph->tracks.items[track].process].item;
}

// For each step, how long ranks waited for other ranks in it. The caller frees them.
static uint64_t *waited_for_ranks(const struct wait_graph *graph, const struct step_series *series)
{
    VEC(struct step_times) steps = {0};
    VEC_EACH (step, series->items)
        VEC_PUSH(steps, {.start_ns = graph_ns(graph, step->start_ns),
                         .end_ns = graph_ns(graph, step->end_ns)});
    uint64_t *waited_ns = NEW_ARRAY(uint64_t, steps.count);
    VEC_EACH (wait, graph->waits) {
        if (!wait->waker || !process_of(graph, wait->track)->ranks ||
            process_of(graph, wait->track) == process_of(graph, wait->waker))
            continue;
        for (size_t i = VEC_RANK(steps, end_ns, wait->start_ns);
             i < steps.count && steps.items[i].start_ns < wait->release_ns; i++)
            waited_ns[i] += excess(MIN(wait->release_ns, steps.items[i].end_ns),
                                   MAX(wait->start_ns, steps.items[i].start_ns));
    }
    VEC_FREE(steps);
    return waited_ns;
}

// The late rank is the one that has most of the path, since its neighbours only pass the delay on.
static void find_late_ranks(struct steps *steps, const struct wait_graph *graph,
                            const struct critical_path *path)
{
    SCOPED_MEMORY uint64_t *waited_ns = waited_for_ranks(graph, &steps->series);
    for (size_t i = 0; i < steps->series.items.count; i++) {
        const struct step_times *step = &steps->series.items.items[i];
        uint64_t from_ns = graph_ns(graph, step->start_ns), to_ns = graph_ns(graph, step->end_ns),
                 most_ns = 0;
        SCOPED(map_free) struct map by_rank = {0};
        for (size_t at = VEC_RANK(path->segments, to_ns, from_ns);
             waited_ns[i] && at < path->segments.count && path->segments.items[at].from_ns < to_ns;
             at++) {
            const struct path_segment *segment = &path->segments.items[at];
            const struct track_item *process =
                segment->track ? process_of(graph, segment->track) : NULL;
            if (!process || process->ranks < 2 ||
                100 * waited_ns[i] < LEAST_WAITED_PERCENT * (process->ranks - 1) * step_ns(step))
                continue;
            uint64_t ns = map_get(&by_rank, process->rank) + MIN(segment->to_ns, to_ns) -
                          MAX(segment->from_ns, from_ns);
            if (ns)
                map_put(&by_rank, process->rank, ns);
            if (ns > most_ns)
                steps->verdicts[i] =
                    (struct step_verdict){.has_late_rank = true, .late_rank = process->rank};
            most_ns = MAX(most_ns, ns);
        }
    }
}

static void weigh(struct weighing *weighing, const struct step_times *step, uint32_t stack,
                  uint64_t ns)
{
    const struct step_series *series = weighing->series;
    uint32_t number =
        step_is_slow(series, step) ? (uint32_t)(step - series->items.items) : USUAL_STEPS;
    uint64_t key = key_pair(number, stack);
    if (!map_get(&weighing->weight_numbers, key)) {
        VEC_PUSH(weighing->weights, {.step = number, .stack = stack, .part = weighing->part});
        map_put(&weighing->weight_numbers, key, weighing->weights.count);
    }
    weighing->weights.items[map_get(&weighing->weight_numbers, key) - 1].ns += ns;
}

// A sample stands for its weight at one moment, and a sleep for the time before its end.
static void take_stack(void *context, const struct event *event)
{
    struct weighing *weighing = context;
    bool is_sample = event->kind == EVENT_SAMPLE;
    if (!is_sample && event->kind != EVENT_BLOCKED)
        return;
    const segment_vec *segments = &weighing->segments[event->track];
    const __typeof__(weighing->series->items) *steps = &weighing->series->items;
    uint64_t end_ns = capture_run_ns(weighing->part->capture, event->ns),
             start_ns = excess(end_ns, is_sample ? 1 : event->value);
    for (size_t at = VEC_RANK(*segments, to_ns, start_ns);
         at < segments->count && segments->items[at].from_ns < end_ns; at++) {
        uint64_t from_ns = MAX(start_ns, segments->items[at].from_ns),
                 to_ns = MIN(end_ns, segments->items[at].to_ns);
        for (size_t i = VEC_RANK(*steps, end_ns, from_ns);
             i < steps->count && steps->items[i].start_ns < to_ns; i++)
            weigh(weighing, &steps->items[i], event->id,
                  is_sample ? event->value
                            : excess(MIN(to_ns, steps->items[i].end_ns),
                                     MAX(from_ns, steps->items[i].start_ns)));
    }
}

static void add_segment(void *segments, uint64_t start_ns, uint64_t end_ns)
{
    VEC_PUSH(*(segment_vec *)segments, {.from_ns = start_ns, .to_ns = end_ns});
}

// Without a path, the thread that marks the steps stands in for it.
static void weigh_part(struct weighing *weighing, const struct wait_graph *graph,
                       const struct critical_path *path)
{
    const struct profile_part *part = weighing->part;
    uint32_t tracks = track_count(part->catalog);
    weighing->segments = NEW_ARRAY(segment_vec, tracks);
    for (size_t i = 0; path && i < path->segments.count; i++) {
        const struct path_segment *segment = &path->segments.items[i];
        const struct graph_track *track = &graph->tracks.items[segment->track];
        if (segment->track && track->part == part)
            stretches_each_part(&graph->stretches, segment->from_ns, segment->to_ns, add_segment,
                                &weighing->segments[track->id]);
    }
    if (!path && part == weighing->series->part)
        add_segment(&weighing->segments[weighing->series->track], 0, UINT64_MAX);
    SCOPED_MEMORY bool *wanted = NEW_ARRAY(bool, tracks);
    for (uint32_t id = 0; id < tracks; id++)
        wanted[id] = weighing->segments[id].count;
    SCOPED_MEMORY uint32_t *groups = groups_by_track(part->catalog, wanted);
    struct event_sink sink = {.take = take_stack, .context = weighing, .take_calls = skip_calls};
    if (path)
        replay_groups(excerpt_capture(graph->profile, part), groups, sink);
    else if (part == weighing->series->part)
        step_series_replay(weighing->series, groups, sink);
    for (uint32_t id = 0; id < tracks; id++)
        VEC_FREE(weighing->segments[id]);
    free(weighing->segments);
    map_free(&weighing->weight_numbers);
}

struct function_times {
    const struct profile *profile;
    struct function_time *items; // by function of the profile
    id_vec used, frames;
};

static void times_add_function(struct function_times *times, uint32_t function, uint32_t depth,
                               size_t weight_number, uint64_t ns)
{
    struct function_time *time = &times->items[function];
    if (!function || time->last_weight == weight_number)
        return;
    if (!time->last_weight)
        VEC_PUSH(times->used, function);
    *time = (struct function_time){
        .ns = time->ns + ns, .depth = MAX(time->depth, depth), .last_weight = weight_number};
}

// To each of the user's own functions on the stack, or to what stands for them if there is none.
static void times_add(struct function_times *times, const struct step_weight *weight,
                      size_t weight_number)
{
    const struct profile_part *part = weight->part;
    frames_of_stack(part->catalog, weight->stack, &times->frames);
    uint32_t named = user_function_of_site(times->profile, part, weight->stack);
    for (uint32_t depth = 0; depth < times->frames.count; depth++) {
        uint32_t function =
            part->functions[frame_at(part->catalog, times->frames.items[depth])->function];
        if (function == named || times->profile->functions.items[function].is_own)
            times_add_function(times, function, depth, weight_number, weight->ns);
    }
}

static struct function_times times_make(const struct profile *profile)
{
    return (struct function_times){
        .profile = profile, .items = NEW_ARRAY(struct function_time, profile->functions.count)};
}

static void times_clear(struct function_times *times)
{
    VEC_EACH (function, times->used)
        times->items[*function] = (struct function_time){0};
    times->used.count = 0;
}

static void times_free(struct function_times *times)
{
    free(times->items);
    VEC_FREE(times->used);
    VEC_FREE(times->frames);
}

// `usual` has the times of one step, and `slow` those of `count`, which took `extra_ns` too long.
static struct step_cause find_cause(const struct function_times *slow, uint64_t count,
                                    const struct function_times *usual, uint64_t extra_ns)
{
    uint64_t hz = profile_fact(slow->profile, FACT_SAMPLING_HZ),
             least_ns = MAX(extra_ns * LEAST_EXPLAINED_PERCENT / 100,
                            LEAST_EXTRA_SAMPLES * NS_PER_S / MAX(hz, 1));
    struct step_cause cause = {0};
    VEC_EACH (function, slow->used) {
        const struct function_time *time = &slow->items[*function];
        uint64_t usual_ns = usual->items[*function].ns, ns = excess(time->ns, count * usual_ns);
        if (ns >= least_ns && (!cause.function || time->depth > slow->items[cause.function].depth))
            cause = (struct step_cause){
                .function = *function, .extra_ns = MIN(ns, extra_ns), .usual_ns = usual_ns};
    }
    return cause;
}

static int weight_order(const void *left, const void *right)
{
    const struct step_weight *a = left, *b = right;
    return a->step != b->step   ? ORDER_OF(b->step, a->step)
           : a->part != b->part ? ORDER_OF(a->part, b->part)
                                : ORDER_OF(a->stack, b->stack);
}

static void find_causes(struct steps *steps, const struct profile *profile,
                        const struct critical_path *path, size_t usual_count)
{
    const struct step_series *series = &steps->series;
    struct weighing weighing = {.series = series};
    VEC_EACH (part, profile->parts) {
        weighing.part = part;
        weigh_part(&weighing, profile_graph(profile), path);
    }
    VEC_SORT(weighing.weights, weight_order);
    SCOPED(times_free)
    struct function_times usual = times_make(profile), one = times_make(profile),
                          all = times_make(profile);
    const struct step_weight *weights = weighing.weights.items;
    size_t at = 0, count = weighing.weights.count;
    for (; at < count && weights[at].step == USUAL_STEPS; at++)
        times_add(&usual, &weights[at], at + 1);
    VEC_EACH (function, usual.used)
        usual.items[*function].ns /= usual_count;
    for (; at < count; at++) {
        uint32_t step = weights[at].step;
        times_add(&one, &weights[at], at + 1);
        if (step)
            times_add(&all, &weights[at], at + 1);
        if (at + 1 < count && weights[at + 1].step == step)
            continue;
        steps->verdicts[step].cause =
            find_cause(&one, 1, &usual, step_ns(&series->items.items[step]) - series->median_ns);
        times_clear(&one);
    }
    steps->cause = find_cause(&all, steps->slow_count, &usual,
                              steps->slow_ns - steps->slow_count * series->median_ns);
    VEC_FREE(weighing.weights);
}

// How many times as much time all slow steps have lost as those that are known.
static double share_beyond_gaps(const struct profile *profile, const struct step_series *series)
{
    double known_ns = 0, all_ns = 0;
    VEC_EACH (step, series->items) {
        double ns = step_is_slow(series, step) ? (double)(step_ns(step) - series->median_ns) : 0;
        known_ns += ns;
        all_ns += ns * MAX(excerpt_weight(profile_excerpt(profile), step->start_ns), 1);
    }
    return series->has_gaps && known_ns > 0 ? all_ns / known_ns : 1;
}

static void steps_release(void *kept)
{
    struct steps *steps = kept;
    VEC_FREE(steps->series.items);
    free(steps->verdicts);
    free(steps);
}

const struct steps *profile_steps(const struct profile *profile)
{
    struct steps *steps = profile_cached(profile, CACHED_STEPS);
    if (steps)
        return steps;
    steps = profile_keep(profile, CACHED_STEPS, NEW(struct steps), steps_release);
    const struct step_series *series = &steps->series;
    step_series_find(&steps->series, profile);
    steps->verdicts = NEW_ARRAY(struct step_verdict, series->items.count);
    if (!series->items.count)
        return steps;
    size_t usual_count = 0;
    VEC_EACH (step, series->items) {
        bool counts = step_is_slow(series, step) && step != series->items.items;
        usual_count += !step_is_slow(series, step);
        steps->slow_count += counts;
        steps->slow_ns += counts ? step_ns(step) : 0;
    }
    const struct critical_path *path = usable_path(profile);
    if (path && profile->has_mpi)
        find_late_ranks(steps, profile_graph(profile), path);
    if (usual_count && usual_count < series->items.count)
        find_causes(steps, profile, path, usual_count);
    steps->cost_ns = (uint64_t)((double)steps->cause.extra_ns * share_beyond_gaps(profile, series));
    return steps;
}
