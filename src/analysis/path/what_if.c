#include "analysis/path/what_if.h"

#include "analysis/path/schedule.h"

// The run as it went. Its replay is not quite as long, since locks serve in another order.
struct baseline {
    struct step *steps;
    double length_ns, whole_ns; // the second is the real length of the same
};

// Shares of a mix.
struct effect {
    double chosen, removed;
};

static void baseline_free(void *cached)
{
    struct baseline *baseline = cached;
    free(baseline->steps);
    free(baseline);
}

static const struct baseline *baseline_of(const struct wait_graph *graph)
{
    if (profile_cached(graph->profile, CACHED_BASELINE))
        return profile_cached(graph->profile, CACHED_BASELINE);
    struct baseline *baseline = NEW(struct baseline);
    baseline->steps = schedule_steps(graph);
    baseline->length_ns = schedule_length_ns(graph, baseline->steps);
    VEC_EACH (track, graph->tracks)
        if (track_has_spans(track) && !track->is_background)
            baseline->whole_ns = MAX(baseline->whole_ns, (double)track->end_ns);
    return profile_keep(graph->profile, CACHED_BASELINE, baseline, baseline_free);
}

void what_if_prepare(const struct wait_graph *graph)
{
    baseline_of(graph);
}

static bool is_removed(const struct wait_graph *graph, const struct what_if *change,
                       const struct activity *activity)
{
    const struct summed_wait *sum = &graph->summed_waits.items[activity->summed_wait];
    if (change->has_free_transfers && activity->kind == WORK_TRANSFER)
        return true;
    return activity->summed_wait && change->drops &&
           change->drops(change->context, &(struct graph_wait){.object = sum->object,
                                                               .track = sum->track,
                                                               .waker = sum->waker,
                                                               .stack = sum->stack,
                                                               .kind = sum->kind});
}

// Time without a core goes with the work that wanted the core. The caller frees them.
static struct effect *effects_on_mixes(const struct wait_graph *graph, const struct what_if *change)
{
    SCOPED_MEMORY bool *chosen = NEW_ARRAY(bool, graph->activities.count);
    SCOPED_MEMORY bool *removed = NEW_ARRAY(bool, graph->activities.count);
    for (size_t i = 1; i < graph->activities.count; i++) {
        removed[i] = is_removed(graph, change, &graph->activities.items[i]);
        chosen[i] = !removed[i] && (!change->chooses ||
                                    change->chooses(change->context, &graph->activities.items[i]));
    }
    struct effect *effects = NEW_ARRAY(struct effect, graph->mixes.count);
    for (size_t i = 1; i < graph->mixes.count; i++) {
        const struct mix *mix = &graph->mixes.items[i];
        double cpu = 0, chosen_cpu = 0, ready = 0;
        for (uint32_t j = mix->first; j < mix->first + mix->count; j++) {
            struct mix_part part = graph->mix_parts.items[j];
            enum work_kind kind = graph->activities.items[part.activity].kind;
            double chosen_share = chosen[part.activity] ? part.share : 0;
            effects[i].chosen += chosen_share;
            effects[i].removed += removed[part.activity] ? part.share : 0;
            cpu += kind == WORK_CPU ? part.share : 0;
            chosen_cpu += kind == WORK_CPU ? chosen_share : 0;
            ready += kind == WORK_READY && !removed[part.activity] ? part.share - chosen_share : 0;
        }
        effects[i].chosen += cpu > 0 ? ready * chosen_cpu / cpu : 0;
    }
    return effects;
}

static void drop_waits(const struct wait_graph *graph, const struct what_if *change,
                       struct step *steps)
{
    VEC_EACH (wait, graph->waits) {
        if (!wait->track || wait->kind == WAIT_START || !change->drops(change->context, wait))
            continue;
        for (uint32_t i = wait->span; &graph->waits.items[graph->spans.items[i].wait] == wait; i++)
            steps[i] = (struct step){.fills = steps[i].fills};
        if (wait->queue)
            steps[wait->waker_span].fills = 0;
        for (uint32_t i = wait->waker_span;
             wait->lock && i > wait->hold_span && !steps[i - 1].waits; i--)
            steps[i - 1].lock = 0;
    }
}

// The levelled work of all tracks on their way to one barrier, or to their ends.
struct phase {
    double ns, tracks;
    bool needs_core;
};

// Calls `take` with each run of a levelled track's spans, the last of which is the barrier or its
// end.
static void each_phase(const struct wait_graph *graph, const struct what_if *change,
                       struct step *steps, const double *chosen_ns, struct phase *phases,
                       void (*take)(struct phase *, struct step *, const double *, size_t))
{
    VEC_EACH (track, graph->tracks) {
        if (!track_has_spans(track) || !change->levelled[track - graph->tracks.items])
            continue;
        for (uint32_t first = track->first_span, i = first; i <= track->end_span; i++) {
            uint32_t barrier =
                steps[i].waits ? graph->waits.items[graph->spans.items[i].wait].barrier : 0;
            if (barrier || i == track->end_span) {
                take(&phases[barrier], steps + first, chosen_ns + first, i + 1 - first);
                first = i + 1;
            }
        }
    }
}

static void sum_phase(struct phase *phase, struct step *steps, const double *chosen_ns,
                      size_t count)
{
    phase->tracks++;
    for (size_t i = 0; i < count; i++) {
        phase->ns += chosen_ns[i];
        phase->needs_core |= steps[i].needs_core && chosen_ns[i] > 0;
    }
}

static void level_phase(struct phase *phase, struct step *steps, const double *chosen_ns,
                        size_t count)
{
    double own_ns = 0, mean_ns = phase->ns / phase->tracks;
    for (size_t i = 0; i < count; i++)
        own_ns += chosen_ns[i];
    for (size_t i = 0; own_ns > 0 && i < count; i++)
        steps[i].demand_ns += chosen_ns[i] * (mean_ns / own_ns - 1);
    if (own_ns <= 0) {
        steps[count - 1].demand_ns = mean_ns;
        steps[count - 1].needs_core = phase->needs_core;
    }
}

uint64_t what_if_gain_ns(const struct wait_graph *graph, const struct what_if *change)
{
    const struct baseline *baseline = baseline_of(graph);
    size_t count = graph->spans.count;
    SCOPED_MEMORY struct step *steps =
        memcpy(alloc_resize(NULL, count, sizeof *steps), baseline->steps, count * sizeof *steps);
    SCOPED_MEMORY struct effect *effects = effects_on_mixes(graph, change);
    SCOPED_MEMORY double *chosen_ns = change->levelled ? NEW_ARRAY(double, count) : NULL;
    if (change->drops)
        drop_waits(graph, change, steps);
    for (size_t i = 1; i < count; i++) {
        struct effect effect = effects[graph->spans.items[i].mix];
        double chosen = !change->spans || change->spans[i] ? effect.chosen : 0;
        if (chosen_ns)
            chosen_ns[i] = steps[i].demand_ns * chosen * (1 - change->saving);
        steps[i].demand_ns *= 1 - effect.removed - chosen * change->saving;
    }
    if (chosen_ns) {
        SCOPED_MEMORY struct phase *phases = NEW_ARRAY(struct phase, graph->barrier_count + 1);
        each_phase(graph, change, steps, chosen_ns, phases, sum_phase);
        each_phase(graph, change, steps, chosen_ns, phases, level_phase);
    }
    double gain_ns = baseline->length_ns - schedule_length_ns(graph, steps);
    return gain_ns > 0 ? (uint64_t)(gain_ns * (baseline->whole_ns / baseline->length_ns) + 0.5) : 0;
}
