#include "analysis/path/feed/feed.h"

#include "analysis/summaries/window.h"

// The graph of this many waits and samples takes up to 150 MB, and a replay of it a twentieth of a
// second.
#define MOST_EVENTS ((uint64_t)1 << 19)
// A track adds to the shared counts once for this many events.
#define COUNTED_TOGETHER 64

// Without samples, traced calls are looked up this often, or as rarely as the bound demands.
#define TRACED_PERIOD_NS NS_PER_MS

bool feed_wants(const struct feed *feed, uint32_t track)
{
    const struct graph_track *item = &feed->graph->tracks.items[track];
    return item->id && item->item->kind >= TRACK_THREAD && item->part->filter->tracks[item->id];
}

uint32_t feed_track_of(const struct feed *feed, const struct profile_part *part, uint64_t id)
{
    const struct wait_graph *graph = feed->graph;
    if (id >= track_count(part->catalog) || track_at(part->catalog, id)->kind < TRACK_THREAD)
        return 0;
    return graph->first_tracks.items[part - graph->profile->parts.items] + (uint32_t)id;
}

bool part_is_sampled(const struct profile_part *part)
{
    return fact_value(part->catalog, FACT_SAMPLING_HZ);
}

bool function_names_work(const struct profile *profile, const struct profile_part *part,
                         uint32_t function)
{
    const struct known_function *known = &profile->functions.items[part->functions[function]];
    return known->is_own || known->kind == FUNCTION_REGION;
}

uint64_t feed_sample_period_ns(const struct feed *feed, const struct profile_part *part)
{
    if (part_is_sampled(part))
        return MAX(NS_PER_S / fact_value(part->catalog, FACT_SAMPLING_HZ), 1);
    return MAX(TRACED_PERIOD_NS,
               feed->graph->length_ns / (MOST_EVENTS / 4) * feed->graph->tracks.count);
}

static bool is_read(const struct feed *feed, const struct interval *interval, unsigned level)
{
    // There is one of these for each track at most, and the graph falls apart without them.
    return !level || interval->kind == WAIT_JOIN || interval->kind == WAIT_CHILD ||
           stretches_level_of(&feed->graph->stretches, interval->start_ns, interval->end_ns) >=
               level;
}

static unsigned level_at(const struct feed *feed, uint64_t ns)
{
    return stretches_level_of(&feed->graph->stretches, ns, ns);
}

static void thin_out(const struct feed *feed, struct track_feed *track, unsigned level)
{
    if (track->level == level)
        return;
    size_t kept = 0;
    VEC_EACH (interval, track->intervals)
        if (is_read(feed, interval, level))
            track->intervals.items[kept++] = *interval;
    track->intervals.count = track->counted_intervals = kept;
    kept = 0;
    VEC_EACH (sample, track->samples)
        if (level_at(feed, sample->ns) >= level)
            track->samples.items[kept++] = *sample;
    track->samples.count = track->counted_samples = kept;
    track->level = level;
}

// The level only depends on the events at or above it, so on no order in which they come.
static void count_events(struct feed *feed, struct track_feed *track)
{
    uint64_t counts[STRETCH_LEVELS] = {0}, above = 0;
    for (; track->counted_intervals < track->intervals.count; track->counted_intervals++)
        counts[level_at(feed, track->intervals.items[track->counted_intervals].end_ns)]++;
    for (; track->counted_samples < track->samples.count; track->counted_samples++)
        counts[level_at(feed, track->samples.items[track->counted_samples].ns)]++;
    unsigned level = LOAD(feed->level), needed = 0;
    for (unsigned i = STRETCH_LEVELS; i-- > level;) {
        above +=
            counts[i] ? FETCH_ADD(feed->counts[i], counts[i]) + counts[i] : LOAD(feed->counts[i]);
        if (above > MOST_EVENTS && !needed)
            needed = MIN(i + 1, STRETCH_LEVELS - 1);
    }
    while (needed > level && !COMPARE_SWAP(feed->level, level, needed)) {
    }
    thin_out(feed, track, LOAD(feed->level));
}

static void count_now_and_then(struct feed *feed, struct track_feed *track)
{
    if (track->intervals.count + track->samples.count >=
        track->counted_intervals + track->counted_samples + COUNTED_TOGETHER)
        count_events(feed, track);
}

static bool is_recorded(const struct stretches *stretches, uint64_t from_ns, uint64_t to_ns)
{
    size_t rank = VEC_RANK(stretches->recorded, start_ns, to_ns);
    return rank && from_ns <= stretches->recorded.items[rank - 1].end_ns;
}

// The part of a sum that lies outside the graph goes with it.
static void move_times(struct interval *interval, const struct stretches *stretches,
                       uint64_t (*move)(const struct stretches *, uint64_t))
{
    uint64_t length_ns = interval->end_ns - interval->start_ns;
    interval->start_ns = move(stretches, interval->start_ns);
    interval->end_ns = move(stretches, interval->end_ns);
    interval->waker_ns = move(stretches, interval->waker_ns);
    if (interval->is_spread)
        interval->summed_ns =
            (uint64_t)((__uint128_t)interval->summed_ns * (interval->end_ns - interval->start_ns) /
                       MAX(length_ns, 1));
}

void feed_interval(struct feed *feed, uint32_t track, struct interval interval)
{
    const struct stretches *stretches = &feed->graph->stretches;
    if (!track || !feed_wants(feed, track) || interval.end_ns < interval.start_ns ||
        !is_recorded(stretches, interval.start_ns, interval.end_ns))
        return;
    // What the report leaves out is outside the job.
    if (interval.waker && !feed_wants(feed, interval.waker)) {
        interval.waker = 0;
        if (interval.role != INTERVAL_OPERATION) {
            interval.role = INTERVAL_BLOCKED;
            interval.kind = WAIT_OUTSIDE;
        }
    }
    move_times(&interval, stretches, stretches_recorded_ns);
    if (!is_read(feed, &interval, LOAD(feed->level)))
        return;
    VEC_PUSH(feed->tracks[track].intervals, interval);
    count_now_and_then(feed, &feed->tracks[track]);
}

void feed_sample(struct feed *feed, uint32_t track, uint64_t ns, uint32_t stack, uint64_t cpu_ns)
{
    const struct stretches *stretches = &feed->graph->stretches;
    if (!track || !is_recorded(stretches, ns, ns))
        return;
    ns = stretches_recorded_ns(stretches, ns);
    if (LOAD(feed->level) && level_at(feed, ns) < LOAD(feed->level))
        return;
    VEC_PUSH(feed->tracks[track].samples,
             {.ns = ns, .stack = stack, .cpu_ns = stretches_in_excerpt(stretches, ns, cpu_ns)});
    count_now_and_then(feed, &feed->tracks[track]);
}

static uint64_t graph_ns(const struct stretches *stretches, const struct profile_part *part,
                         uint64_t ns)
{
    return stretches_widen(stretches,
                           stretches_recorded_ns(stretches, capture_run_ns(part->capture, ns)));
}

// With all sleep recorded, a thread that was ever preempted has no other way to lack samples. The
// kernel's own figure leaves out what a hypervisor takes, and is read only now and then.
static void find_ready_times(struct feed *feed, const struct profile_part *part)
{
    SCOPED_MEMORY struct usage *usages = usage_of_tracks(part);
    for (uint32_t id = 1; id < track_count(part->catalog); id++) {
        uint32_t track = feed_track_of(feed, part, id);
        uint64_t ns = usages[id].values[USAGE_READY_NS];
        if (part->recorded.blocked_time &&
            (ns || track_at(part->catalog, id)->involuntary_switches))
            ns = feed->graph->length_ns;
        feed->tracks[track].most_ready_ns = track && part_is_sampled(part) ? ns : 0;
    }
}

// By chance an excerpt has more or fewer samples than its share, which would look like time without
// a core. The totals know better.
static void calibrate_samples(const struct wait_graph *graph, const struct graph_track *track,
                              struct track_feed *fed)
{
    if (graph->stretches.excerpt_coverage == 1 || !part_is_sampled(track->part))
        return;
    double ns = 0,
           true_ns = (double)(track->part->tracks[track->id].cpu_ns >> graph->stretches.level);
    VEC_EACH (sample, fed->samples)
        ns += (double)sample->cpu_ns;
    VEC_EACH (sample, fed->samples)
        sample->cpu_ns = (uint64_t)((double)sample->cpu_ns * true_ns / MAX(ns, 1));
}

void feed_close(struct feed *feed)
{
    struct wait_graph *graph = feed->graph;
    for (size_t i = 0; i < graph->tracks.count; i++)
        count_events(feed, &feed->tracks[i]);
    graph->stretches.level = feed->level;
    VEC_EACH (part, graph->profile->parts)
        find_ready_times(feed, part);
    for (size_t i = 1; i < graph->tracks.count; i++) {
        struct track_feed *fed = &feed->tracks[i];
        struct graph_track *track = &graph->tracks.items[i];
        thin_out(feed, fed, feed->level);
        calibrate_samples(graph, track, fed);
        VEC_EACH (interval, fed->intervals)
            move_times(interval, &graph->stretches, stretches_widen);
        VEC_EACH (sample, fed->samples)
            sample->ns = stretches_widen(&graph->stretches, sample->ns);
        fed->created_ns = stretches_widen(&graph->stretches, fed->created_ns);
        uint64_t end_ns = track->item->end_ns
                              ? track->item->end_ns
                              : track_at(track->part->catalog, track->item->parent)->end_ns;
        track->start_ns = graph_ns(&graph->stretches, track->part, track->item->start_ns);
        end_ns = graph_ns(&graph->stretches, track->part,
                          end_ns ? end_ns : track->part->capture->end_ns);
        track->end_ns = MAX(track->start_ns, end_ns);
    }
}
