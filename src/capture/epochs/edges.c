#include "capture/epochs/edges.h"

#include "capture/sums/readings.h"

struct taking {
    struct edges *edges;
    const struct totals *totals;
    struct map numbers; // of nodes, in the edges
};

static uint32_t take_node(struct taking *work, uint32_t node)
{
    id_vec path = {0};
    for (; node && !map_get(&work->numbers, node); node = work->totals->nodes.items[node].parent)
        VEC_PUSH(path, node);
    uint32_t number = (uint32_t)map_get(&work->numbers, node);
    while (path.count) {
        node = path.items[--path.count];
        const struct node_total *total = &work->totals->nodes.items[node];
        VEC_PUSH(work->edges->paths.nodes, {.track = total->track,
                                            .parent = number,
                                            .function = total->function,
                                            .first = total->first});
        map_put(&work->numbers, node, number = (uint32_t)work->edges->paths.nodes.count - 1);
    }
    VEC_FREE(path);
    return number;
}

static slice_vec take_slices(struct taking *work, slice_vec slices, bool are_running)
{
    slice_vec copies = {0};
    VEC_EACH (slice, slices) {
        VEC_PUSH(copies, *slice);
        VEC_LAST(copies).node = take_node(work, slice->node);
        VEC_LAST(copies).crossing = 0;
        work->edges->is_split |= !are_running || slice->continued;
    }
    return copies;
}

static bool has_ended(const struct catalog *catalog, uint64_t track, uint64_t ns)
{
    return track_at(catalog, track)->end_ns && track_at(catalog, track)->end_ns < ns;
}

static void take_nesting(struct taking *work, const struct nesting *nesting, uint64_t end_ns)
{
    struct edges *edges = work->edges;
    VEC_EACH (place, nesting->tracks) {
        const struct track_nesting *track = *place;
        if (!track || (!track->open.count && !track->stopped &&
                       ((!track->now.ns && !track->stopped_ns) ||
                        has_ended(nesting->catalog, track->id, end_ns))))
            continue;
        VEC_PUSH(edges->tracks, *track);
        VEC_LAST(edges->tracks).open = take_slices(work, track->open, !track->is_hidden);
    }
    for (size_t i = 0; i < nesting->suspended.capacity; i++) {
        const struct map_entry *entry = &nesting->suspended.entries[i];
        const struct suspended *suspended = (const struct suspended *)entry->value;
        if (suspended)
            VEC_PUSH(edges->stacks,
                     {.key = entry->key,
                      .suspended = {.frames = take_slices(work, suspended->frames, false),
                                    .since_ns = suspended->since_ns}});
    }
    for (size_t i = 0; i < nesting->demoted.capacity; i++) {
        const struct map_entry *entry = &nesting->demoted.entries[i];
        if (entry->value && !has_ended(nesting->catalog, entry->key >> 32, end_ns))
            VEC_PUSH(edges->demoted, entry->key);
    }
    edges->has_stopped = nesting->has_stopped;
}

static void take_crossings(struct taking *work, const struct crossings *crossings)
{
    struct crossings *taken = &work->edges->crossings;
    taken->reach_ns = crossings->reach_ns;
    VEC_EACH (call, crossings->calls) {
        VEC_PUSH(taken->calls, *call);
        VEC_LAST(taken->calls).slice.node = take_node(work, call->slice.node);
        VEC_LAST(taken->calls).slice.crossing = 0;
        taken->reach_ns = MIN(taken->reach_ns, call->slice.start.ns);
        work->edges->is_split |= !call->is_finished;
    }
    VEC_EACH (event, crossings->events) {
        VEC_PUSH(taken->events, *event);
        VEC_LAST(taken->events).node = take_node(work, event->node);
    }
    buffer_append(&taken->arguments, crossings->arguments.items, crossings->arguments.count);
}

void edges_take(struct edges *edges, const struct accumulator *sums, uint64_t end_ns)
{
    *edges = (struct edges){0};
    totals_init(&edges->paths);
    struct taking work = {.edges = edges, .totals = &sums->totals};
    take_crossings(&work, &sums->crossings);
    take_nesting(&work, &sums->nesting, end_ns);
    map_free(&work.numbers);
    pauses_copy(&edges->paths.pauses, &sums->totals.pauses);
    for (uint32_t id = 1; id < sums->held.count; id++) {
        const struct held_value *held = &sums->held.items[id];
        bool was_read = held->first.ns || !sums->crossings.before_ns;
        if (held->since_ns &&
            (was_read || !has_ended(sums->catalog, counter_at(sums->catalog, id)->track, end_ns)))
            VEC_PUSH(edges->counters, {.id = id, .was_read = was_read, .held = *held});
    }
}

void edges_free(struct edges *edges)
{
    totals_free(&edges->paths);
    VEC_FREE(edges->crossings.calls);
    VEC_FREE(edges->crossings.events);
    buffer_free(&edges->crossings.arguments);
    VEC_FREE(edges->counters);
    VEC_EACH (track, edges->tracks)
        VEC_FREE(track->open);
    VEC_FREE(edges->tracks);
    VEC_EACH (stack, edges->stacks)
        VEC_FREE(stack->suspended.frames);
    VEC_FREE(edges->stacks);
    VEC_FREE(edges->demoted);
}

static void add_counters(struct accumulator *sums, const struct edges *edges, struct totals *totals)
{
    SCOPED(map_free) struct map shifts = {0};
    VEC_EACH (counter, edges->counters) {
        double shift = counter->was_read
                           ? readings_add_epoch(sums, counter->id, &counter->held, totals != NULL)
                           : 0;
        if (shift != 0)
            map_put(&shifts, counter->id, double_bits(shift));
    }
    for (size_t i = 0; totals && shifts.count && i < totals->counters.count; i++) {
        struct counter_total *total = &totals->counters.items[i];
        double shift = double_from_bits(map_get(&shifts, total->counter));
        total->min += shift;
        total->max += shift;
        total->weighted_sum += shift * total->weight;
    }
}

void accumulator_add_epoch(struct accumulator *sums, const struct edges *edges,
                           struct totals *totals)
{
    add_counters(sums, edges, totals);
    const struct crossings *crossings = &edges->crossings;
    SCOPED_MEMORY uint32_t *nodes = totals_add_nodes(&sums->totals, &edges->paths);
    VEC_EACH (call, crossings->calls) {
        struct crossing_call renumbered = *call;
        renumbered.slice.node = nodes[call->slice.node];
        accumulator_add_call(sums, &renumbered);
    }
    VEC_EACH (crossing, crossings->events) {
        struct event event = crossing->event;
        event.arguments.data =
            event.arguments.size ? crossings->arguments.items + crossing->arguments_at : NULL;
        accumulator_add_timed(sums, &event, nodes[crossing->node]);
    }
    if (totals)
        totals_add(&sums->totals, totals);
}

static slice_vec renumbered(slice_vec slices, const uint32_t *nodes)
{
    slice_vec copies = {0};
    VEC_EACH (slice, slices) {
        VEC_PUSH(copies, *slice);
        VEC_LAST(copies).node = nodes[slice->node];
    }
    return copies;
}

void accumulator_resume_calls(struct accumulator *sums, const struct edges *edges)
{
    struct nesting *nesting = &sums->nesting;
    SCOPED_MEMORY uint32_t *nodes = totals_add_nodes(&sums->totals, &edges->paths);
    VEC_EACH (saved, edges->tracks) {
        struct track_nesting *track = nesting_track(nesting, saved->id), resumed = *saved;
        resumed.process = track->process;
        resumed.parent = track->parent;
        resumed.open = renumbered(saved->open, nodes);
        VEC_FREE(track->open);
        *track = resumed;
    }
    VEC_EACH (stack, edges->stacks) {
        if (map_get(&nesting->suspended, stack->key))
            continue;
        struct suspended *suspended = NEW(struct suspended);
        *suspended = (struct suspended){.frames = renumbered(stack->suspended.frames, nodes),
                                        .since_ns = stack->suspended.since_ns};
        map_put(&nesting->suspended, stack->key, (uintptr_t)suspended);
    }
    VEC_EACH (key, edges->demoted)
        map_put(&nesting->demoted, *key, 1);
    nesting->has_stopped = edges->has_stopped;
}

void nesting_each_slice(struct nesting *nesting,
                        void (*visit)(void *context, struct slice *slice, bool is_running),
                        void *context)
{
    VEC_EACH (track, nesting->tracks)
        for (size_t i = 0; *track && i < (*track)->open.count; i++)
            visit(context, &(*track)->open.items[i], !(*track)->is_hidden);
    for (size_t i = 0; i < nesting->suspended.capacity; i++) {
        struct suspended *suspended = (struct suspended *)nesting->suspended.entries[i].value;
        for (size_t at = 0; suspended && at < suspended->frames.count; at++)
            visit(context, &suspended->frames.items[at], false);
    }
}
