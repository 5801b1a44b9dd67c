#include "analysis/findings/work/work.h"

#include "analysis/findings/work/stacks.h"
#include "analysis/summaries/wait_kinds.h"

// A path is as long as any thread's work, but for the noise of samples.
#define LEAST_TELLING_SHARE 0.75

// What waking a thread, or starting or ending a process, takes at most on a machine with a free
// core.
#define LONGEST_WAKE_UP_NS (100 * NS_PER_US)
#define LONGEST_PROCESS_CHANGE_NS (1 * NS_PER_MS)

struct gathering {
    struct work *work;
    struct stack_reader reader;
    struct map wait_index;
};

static void add_wait(struct gathering *gathering, struct counted_wait wait)
{
    struct work *work = gathering->work;
    uint64_t key = hash_bytes(&wait, offsetof(struct counted_wait, ns)),
             place = map_get(&gathering->wait_index, key);
    if (place) {
        work->waits.items[place - 1].ns += wait.ns;
        work->waits.items[place - 1].count += wait.count;
    } else {
        VEC_PUSH(work->waits, wait);
        map_put(&gathering->wait_index, key, work->waits.count);
    }
}

// How long a thread was awake without a core.
static double ready_ns_of(const struct graph_track *track)
{
    const struct track_totals *totals = &track->part->tracks[track->id];
    uint64_t life_ns = profile_track_ns(track->part, track->item);
    return totals->samples ? (double)excess(life_ns, totals->cpu_ns + totals->blocked_ns) : 0;
}

// For each activity of a wake-up: the part of its time that is too long to be the wake-up's own.
static double *slow_wake_up_ns(const struct work *work)
{
    double *ns = NEW_ARRAY(double, work->graph->activities.count);
    VEC_EACH (wait, work->graph->waits) {
        uint64_t longest_ns = wait->kind == WAIT_CHILD || wait->kind == WAIT_START
                                  ? LONGEST_PROCESS_CHANGE_NS
                                  : LONGEST_WAKE_UP_NS;
        if (work->rows.items[wait->activity].class == CLASS_RUNTIME)
            ns[wait->activity] += (double)excess(
                wait->end_ns - wait->release_ns,
                stretches_in_graph(&work->graph->stretches, wait->release_ns, longest_ns));
    }
    return ns;
}

// A wait that has been released ends only once its thread has a core. So the time without one that
// no work accounts for is taken off the transfers.
static void split_off_ready_time(struct work *work)
{
    const struct wait_graph *graph = work->graph;
    SCOPED_MEMORY double *transfer_ns = NEW_ARRAY(double, graph->tracks.count);
    SCOPED_MEMORY double *slow_ns = slow_wake_up_ns(work);
    SCOPED_MEMORY double *in_work_ns = NEW_ARRAY(double, graph->tracks.count);
    for (uint32_t id = 1; id < graph->activities.count; id++) {
        const struct work_row *row = &work->rows.items[id];
        if (row->class == CLASS_READY)
            in_work_ns[row->track] += row->all_ns;
        else if (graph->activities.items[id].kind == WORK_TRANSFER)
            transfer_ns[row->track] += row->all_ns;
    }
    for (uint32_t id = 1; id < graph->activities.count; id++) {
        struct work_row *row = &work->rows.items[id], ready = *row;
        double left_ns = ready_ns_of(work_track(work, row->track)) - in_work_ns[row->track];
        if (graph->activities.items[id].kind != WORK_TRANSFER || row->all_ns == 0)
            continue;
        double share = MAX(left_ns / transfer_ns[row->track], slow_ns[id] / row->all_ns);
        if (share <= 0)
            continue;
        share = MIN(share, 1);
        ready.class = CLASS_READY;
        row->all_ns -= ready.all_ns *= share;
        row->path_ns -= ready.path_ns *= share;
        VEC_PUSH(work->rows, ready);
    }
}

static void gather_from_graph(struct gathering *gathering)
{
    struct work *work = gathering->work;
    const struct wait_graph *graph = work->graph;
    SCOPED(work_sum_free) struct work_sum all = {.graph = graph};
    for (uint32_t id = 1; id < graph->tracks.count; id++)
        if (track_has_spans(work_track(work, id)))
            work_sum_add(&all, id, 0, graph->length_ns);
    work_sum_finish(&all);
    VEC_ADD(work->rows)->class = CLASS_IDLE;
    for (uint32_t id = 1; id < graph->activities.count; id++) {
        struct work_row row = stack_reader_row(&gathering->reader, &graph->activities.items[id]);
        row.all_ns =
            activity_stands_in(&graph->activities.items[id]) ? 0 : all.activity_ns.items[id];
        row.path_ns = work->path->activity_ns.items[id];
        VEC_PUSH(work->rows, row);
    }
    split_off_ready_time(work);
    for (uint32_t id = 1; id < graph->activities.count; id++) {
        struct work_row row = work->rows.items[id];
        row.class = row.class == CLASS_STARTUP ? row.class : CLASS_IDLE;
        row.all_ns = row.path_ns = work->path->unexplained_wait_ns.items[id];
        if (row.path_ns > 0)
            VEC_PUSH(work->rows, row);
    }
    VEC_EACH (wait, graph->waits)
        if (wait->track && wait->kind != WAIT_START && !wait->is_inferred)
            add_wait(gathering, (struct counted_wait){
                                    .track = wait->track,
                                    .waker = wait->waker,
                                    .stack = wait->stack,
                                    .kind = wait->kind,
                                    .object = wait->object,
                                    .ns = graph_waited_ns(wait),
                                    .count = stretches_in_graph(&graph->stretches, wait->start_ns,
                                                                graph_waited_ns(wait) > 0)});
    VEC_EACH (wait, graph->summed_waits)
        if (wait->track)
            add_wait(gathering, (struct counted_wait){.track = wait->track,
                                                      .waker = wait->waker,
                                                      .stack = wait->stack,
                                                      .kind = wait->kind,
                                                      .object = wait->object,
                                                      .ns = wait->ns,
                                                      .count = 1});
}

static void add_total(struct gathering *gathering, struct activity activity, uint32_t node,
                      uint64_t ns)
{
    if (!ns)
        return;
    struct work *work = gathering->work;
    struct user_place place = user_place_of_stack(
        work->profile, work_track(work, activity.track)->part, activity.stack, node);
    activity.user_function = place.function;
    activity.callee = place.callee;
    activity.file = place.file;
    activity.line = (uint32_t)place.line;
    struct work_row row = stack_reader_row(&gathering->reader, &activity);
    row.all_ns = (double)ns;
    VEC_PUSH(work->rows, row);
}

static void gather_from_totals(struct gathering *gathering)
{
    const struct work *work = gathering->work;
    VEC_EACH (part, work->profile->parts) {
        uint32_t first = work->graph->first_tracks.items[part - work->profile->parts.items];
        SCOPED(map_free) struct map kinds = wait_kinds_of_part(part);
        VEC_EACH (wait, part->totals.waits)
            if (part->filter->tracks[wait->track] && wait_is_for_track(wait->kind) &&
                wait->kind != WAIT_START)
                add_wait(gathering,
                         (struct counted_wait){.track = first + wait->track,
                                               .waker = wait->waker ? first + wait->waker : 0,
                                               .stack = wait->stack,
                                               .kind = wait->kind,
                                               .ns = wait->waited_ns,
                                               .count = wait->count});
        VEC_EACH (weight, part->totals.weights) {
            if (!part->filter->tracks[weight->track])
                continue;
            struct activity activity = {
                .track = first + weight->track, .stack = weight->stack, .kind = WORK_CPU};
            add_total(gathering, activity, weight->node, weight->cpu_ns);
            activity.kind = WORK_BLOCKED;
            activity.wait_kind = (uint8_t)wait_kind_at(&kinds, part, weight);
            if (!wait_is_for_track(activity.wait_kind))
                add_total(gathering, activity, weight->node, weight->blocked_ns);
        }
    }
}

// Totals have the samples of OpenMP's spinning waits among those of its own work.
static void leave_out_spinning(struct work *work)
{
    SCOPED_MEMORY double(*sums)[2] = alloc_zeroed(work->graph->tracks.count, sizeof *sums);
    VEC_EACH (wait, work->waits)
        if (wait->kind >= WAIT_OMP_BARRIER && wait->kind <= WAIT_OMP_IDLE)
            sums[wait->track][0] += (double)wait->ns;
    VEC_EACH (row, work->rows)
        sums[row->track][1] += row->class == CLASS_RUNTIME ? row->all_ns : 0;
    VEC_EACH (row, work->rows)
        if (row->class == CLASS_RUNTIME)
            row->all_ns *= 1 - MIN(sums[row->track][0] / sums[row->track][1], 1);
}

// The sleep of a helper thread may be that of a timer, which nobody waits for.
static bool shows_progress(const struct work *work, const struct work_row *row)
{
    return work_is_useful(row) &&
           (row->class != CLASS_SLEEP || track_is_main_thread(work_track(work, row->track)));
}

// The busiest thread is taken for the path, and before and after its life its process's main
// thread.
static void stand_in_for_path(struct work *work)
{
    SCOPED_MEMORY double *useful_ns = NEW_ARRAY(double, work->graph->tracks.count);
    uint32_t busiest = 0, main_thread = 0;
    VEC_EACH (row, work->rows) {
        useful_ns[row->track] += shows_progress(work, row) ? row->all_ns : 0;
        busiest = useful_ns[row->track] > useful_ns[busiest] ? row->track : busiest;
    }
    if (!busiest)
        return;
    const struct graph_track *chosen = work_track(work, busiest);
    for (uint32_t id = 1; id < work->graph->tracks.count; id++)
        if (work_track(work, id)->process == chosen->process &&
            track_is_main_thread(work_track(work, id)))
            main_thread = id;
    double share = 0;
    if (useful_ns[main_thread] > 0) {
        const struct graph_track *track = work_track(work, main_thread);
        share = (double)excess(profile_track_ns(track->part, track->item),
                               profile_track_ns(chosen->part, chosen->item)) /
                useful_ns[main_thread];
    }
    VEC_EACH (row, work->rows)
        row->path_ns = row->track == busiest ? row->all_ns
                       : row->track == main_thread && work_is_useful(row)
                           ? row->all_ns * MIN(share, 1)
                           : 0;
}

// Not if it is in waits that nothing is known to have ended, while other threads worked.
static bool path_is_telling(const struct work *work)
{
    SCOPED_MEMORY double *useful_ns = NEW_ARRAY(double, work->graph->tracks.count);
    double known_ns = 0, most_ns = 0;
    VEC_EACH (row, work->rows) {
        known_ns += row->class == CLASS_IDLE || row->class == CLASS_READY ? 0 : row->path_ns;
        if (shows_progress(work, row) && !work_track(work, row->track)->is_background)
            useful_ns[row->track] += row->all_ns;
        most_ns = MAX(most_ns, useful_ns[row->track]);
    }
    return known_ns >= LEAST_TELLING_SHARE * most_ns;
}

static void sum_workers(struct work *work)
{
    VEC_EACH (row, work->rows) {
        struct worker *worker = &work->workers[row->track];
        row->open_ns = row->path_ns;
        worker->useful_ns += work_is_useful(row) ? row->all_ns : 0;
        worker->cpu_ns += row->uses_core ? row->all_ns : 0;
        worker->path_ns += row->path_ns;
        worker->path_useful_ns += work_is_useful(row) ? row->path_ns : 0;
    }
    VEC_EACH (wait, work->waits) {
        struct worker *worker = &work->workers[wait->track];
        bool is_fed = wait_is_for_queue(wait->kind) && wait->waker;
        worker->queue_wait_ns += is_fed ? (double)wait->ns : 0;
        worker->queue_waits += is_fed ? wait->count : 0;
        worker->lock_wait_ns +=
            wait_is_for_lock(wait->kind) || wait->kind == WAIT_GIL ? (double)wait->ns : 0;
        worker->message_wait_ns += wait->kind == WAIT_MPI ? (double)wait->ns : 0;
        worker->collective_wait_ns += wait->kind == WAIT_COLLECTIVE ? (double)wait->ns : 0;
    }
}

void work_gather(struct work *work, const struct profile *profile)
{
    const struct wait_graph *graph = profile_graph(profile);
    *work = (struct work){.profile = profile,
                          .graph = graph,
                          .path = graph->last_track ? profile_path(profile) : NULL,
                          .workers = NEW_ARRAY(struct worker, graph->tracks.count)};
    for (uint32_t id = 1; id < graph->tracks.count; id++) {
        uint32_t process = work_track(work, id)->process;
        work->workers[id].rank_process =
            process && work_track(work, process)->item->ranks > 1 ? process : 0;
    }
    struct gathering gathering = {.work = work, .reader = {.work = work}};
    named_callers_learn(&work->named_callers, profile);
    if (work->path)
        gather_from_graph(&gathering);
    if (!work->path || !path_is_telling(work)) {
        work->path = NULL;
        work->rows.count = work->waits.count = work->callers.count = 0;
        map_free(&gathering.wait_index);
        gather_from_totals(&gathering);
        leave_out_spinning(work);
        stand_in_for_path(work);
    }
    sum_workers(work);
    VEC_FREE(gathering.reader.frames);
    map_free(&gathering.wait_index);
}

void work_free(struct work *work)
{
    VEC_FREE(work->rows);
    VEC_FREE(work->waits);
    VEC_FREE(work->callers);
    named_callers_free(&work->named_callers);
    free(work->workers);
}
