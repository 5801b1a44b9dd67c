#include "analysis/path/schedule.h"

#include <math.h>

// The nodes that had more threads than cores. Their cores count as one pool.
struct crowding {
    bool *is_crowded; // by part
    double cores;
};

static struct crowding find_crowding(const struct wait_graph *graph)
{
    const struct profile *profile = graph->profile;
    struct crowding crowding = {.is_crowded = NEW_ARRAY(bool, profile->parts.count)};
    SCOPED_MEMORY uint64_t *threads = NEW_ARRAY(uint64_t, profile->parts.count);
    VEC_EACH (track, graph->tracks)
        threads[track->part - profile->parts.items] += track->cpu_ns > 0;
    for (size_t i = 0; i < profile->parts.count; i++) {
        uint64_t cores = fact_value(profile->parts.items[i].catalog, FACT_CORES);
        crowding.is_crowded[i] = cores && threads[i] > cores;
        crowding.cores += crowding.is_crowded[i] ? (double)cores : 0;
    }
    return crowding;
}

static bool is_on_crowded_node(const struct wait_graph *graph, const struct crowding *crowding,
                               const struct graph_track *track)
{
    return crowding->is_crowded[track->part - graph->profile->parts.items];
}

// A binary heap of tracks, by the time at which their step ends.
struct due {
    double ns;
    uint32_t track;
};

typedef VEC(struct due) due_heap;

static bool is_before(struct due a, struct due b)
{
    return a.ns < b.ns || (a.ns == b.ns && a.track < b.track);
}

static void heap_push(due_heap *heap, struct due due)
{
    VEC_PUSH(*heap, due);
    size_t at = heap->count - 1;
    for (; at && is_before(due, heap->items[(at - 1) / 2]); at = (at - 1) / 2)
        heap->items[at] = heap->items[(at - 1) / 2];
    heap->items[at] = due;
}

static struct due heap_pop(due_heap *heap)
{
    struct due first = heap->items[0], last = heap->items[--heap->count];
    size_t at = 0;
    for (size_t child; (child = 2 * at + 1) < heap->count; at = child) {
        child += child + 1 < heap->count && is_before(heap->items[child + 1], heap->items[child]);
        if (!is_before(heap->items[child], last))
            break;
        heap->items[at] = heap->items[child];
    }
    heap->items[at] = last;
    return first;
}

// Goes through the spans of crowded nodes by time, with a clock of what each thread has been given.
static void discount_crowding(const struct wait_graph *graph, const struct crowding *crowding,
                              struct step *steps)
{
    SCOPED_MEMORY uint32_t *spans = NEW_ARRAY(uint32_t, graph->tracks.count);
    due_heap heap = {0};
    VEC_EACH (track, graph->tracks) {
        spans[track - graph->tracks.items] = track->first_span;
        if (track_has_spans(track) && is_on_crowded_node(graph, crowding, track))
            heap_push(&heap, (struct due){.track = (uint32_t)(track - graph->tracks.items)});
    }
    double now_ns = 0, served_ns = 0, active = 0;
    while (heap.count) {
        struct due due = heap_pop(&heap);
        served_ns += (due.ns - now_ns) * (active > crowding->cores ? crowding->cores / active : 1);
        now_ns = due.ns;
        uint32_t span = spans[due.track]++;
        if (steps[span - 1].needs_core) {
            steps[span - 1].demand_ns = served_ns - steps[span - 1].demand_ns;
            active--;
        }
        if (steps[span].needs_core) {
            steps[span].demand_ns = served_ns;
            active++;
        }
        due.ns = span < graph->tracks.items[due.track].end_span
                     ? (double)graph->spans.items[span + 1].start_ns
                     : -1;
        if (due.ns >= 0)
            heap_push(&heap, due);
    }
    VEC_FREE(heap);
}

// A message takes its time however early it was sent. At a barrier, somebody always has to wake up.
static bool needs_wake_up(const struct graph_wait *wait)
{
    return wait->waker && graph_waited_ns(wait) && !wait->function && !wait->barrier &&
           !wait->is_inferred && wait->kind != WAIT_START;
}

struct step *schedule_steps(const struct wait_graph *graph)
{
    struct step *steps = NEW_ARRAY(struct step, graph->spans.count);
    struct crowding crowding = find_crowding(graph);
    VEC_EACH (track, graph->tracks) {
        for (uint32_t i = track->first_span; i < track->end_span; i++) {
            const struct span *span = &graph->spans.items[i];
            const struct graph_wait *wait = &graph->waits.items[span->wait];
            bool waits = !span->mix && (wait->waker || wait->barrier);
            steps[i] = (struct step){
                .demand_ns = waits || (!span->mix && wait->is_idle) ? 0 : (double)span_ns(span),
                .lock = waits ? wait->lock : 0,
                .needs_core = graph->mixes.items[span->mix].needs_core &&
                              is_on_crowded_node(graph, &crowding, track),
                .waits = waits,
                .is_wake_up = span->mix && needs_wake_up(wait)};
        }
    }
    VEC_EACH (wait, graph->waits)
        for (uint32_t i = wait->waker_span; wait->lock && i > wait->hold_span &&
                                            graph->spans.items[i - 1].mix && !steps[i - 1].lock;
             i--)
            steps[i - 1].lock = wait->lock;
    VEC_EACH (wait, graph->waits)
        if (wait->queue)
            steps[wait->waker_span].fills = wait->queue;
    if (crowding.cores > 0)
        discount_crowding(graph, &crowding, steps);
    free(crowding.is_crowded);
    return steps;
}

enum stage { STAGE_ENTERING, STAGE_LOCKED, STAGE_SPENT, STAGE_RELEASED, STAGE_DONE };

struct runner {
    uint32_t span;
    uint32_t lock;  // that it holds
    uint32_t next;  // in the list in which it is blocked
    uint32_t *list; // NULL unless it is blocked on a span or a barrier
    enum stage stage;
    bool has_waited;   // at its last wait
    double blocked_ns; // since when
};

// A queue with its items, or a lock, which has one while it is free.
struct semaphore {
    uint32_t first, last; // of the tracks that wait
    uint32_t count;
};

struct barrier {
    uint32_t missing, waiters;
};

struct replay_state {
    const struct wait_graph *graph;
    const struct step *steps;
    struct runner *runners;           // by track
    uint32_t *waiters;                // by span: the tracks that wait for its track to get there
    struct semaphore *locks, *queues; // without the second, queues keep their order
    struct barrier *barriers;
    id_vec ready;
    due_heap timed, on_cores; // the second by the time that each thread has been given
    double now_ns, served_ns, cores, end_ns;
    size_t unfinished; // of the tracks that the run waits for
};

static void block(struct replay_state *state, uint32_t track, uint32_t *list)
{
    state->runners[track].next = *list;
    state->runners[track].list = list;
    state->runners[track].blocked_ns = state->now_ns;
    *list = track;
}

static void release_all(struct replay_state *state, uint32_t *list)
{
    for (uint32_t track = *list; track; track = state->runners[track].next) {
        state->runners[track].list = NULL;
        VEC_PUSH(state->ready, track);
    }
    *list = 0;
}

static void post(struct replay_state *state, struct semaphore *semaphore)
{
    semaphore->count += !semaphore->first;
    if (semaphore->first) {
        VEC_PUSH(state->ready, semaphore->first);
        semaphore->first = state->runners[semaphore->first].next;
    }
}

// False if it has to wait; it then has its item when it goes on.
static bool try_take(struct replay_state *state, uint32_t track, struct semaphore *semaphore)
{
    if (semaphore->count) {
        semaphore->count--;
        return true;
    }
    state->runners[track].next = 0;
    *(semaphore->first ? &state->runners[semaphore->last].next : &semaphore->first) = track;
    semaphore->last = track;
    return false;
}

static bool try_lock(struct replay_state *state, uint32_t track, uint32_t lock)
{
    state->runners[track].lock = lock;
    return try_take(state, track, &state->locks[lock]);
}

// False if it has to wait.
static bool try_wait(struct replay_state *state, uint32_t track)
{
    const struct wait_graph *graph = state->graph;
    uint32_t span = state->runners[track].span;
    const struct graph_wait *wait = &graph->waits.items[graph->spans.items[span].wait];
    if (wait->lock)
        return try_lock(state, track, wait->lock);
    if (wait->queue && state->queues)
        return try_take(state, track, &state->queues[wait->queue]);
    struct barrier *barrier = &state->barriers[wait->barrier];
    if (wait->barrier && !--barrier->missing) {
        release_all(state, &barrier->waiters);
        return true;
    }
    if (!wait->barrier && state->runners[wait->waker].span >= wait->waker_span)
        return true;
    block(state, track, wait->barrier ? &barrier->waiters : &state->waiters[wait->waker_span]);
    return false;
}

// Until it has to spend time or to wait. It holds no lock while it waits, so none can deadlock.
static void advance(struct replay_state *state, uint32_t track)
{
    struct runner *runner = &state->runners[track];
    const struct graph_track *item = &state->graph->tracks.items[track];
    for (;; runner->span++, runner->stage = STAGE_ENTERING) {
        const struct step *step = &state->steps[runner->span];
        if (runner->stage == STAGE_ENTERING) {
            runner->stage = STAGE_LOCKED;
            release_all(state, &state->waiters[runner->span]);
            if (step->fills && state->queues)
                post(state, &state->queues[step->fills]);
            if (runner->lock && (runner->lock != step->lock || step->waits)) {
                post(state, &state->locks[runner->lock]);
                runner->lock = 0;
            }
            if (step->lock && !step->waits && !runner->lock && !try_lock(state, track, step->lock))
                return;
        }
        if (runner->stage == STAGE_LOCKED) {
            runner->stage = STAGE_SPENT;
            if (step->demand_ns > 0 && (!step->is_wake_up || runner->has_waited)) {
                double from_ns = step->needs_core ? state->served_ns : state->now_ns;
                heap_push(step->needs_core ? &state->on_cores : &state->timed,
                          (struct due){.ns = from_ns + step->demand_ns, .track = track});
                return;
            }
        }
        if (runner->stage == STAGE_SPENT) {
            runner->stage = STAGE_RELEASED;
            if (step->waits && (runner->has_waited = !try_wait(state, track)))
                return;
        }
        if (runner->span == item->end_span)
            break;
    }
    runner->stage = STAGE_DONE;
    if (!item->is_background) {
        state->end_ns = state->now_ns;
        state->unfinished--;
    }
}

// Waits can form a circle where clocks disagree. The one that ended first then takes as long as it
// did.
static bool break_circle(struct replay_state *state)
{
    const struct span *spans = state->graph->spans.items;
    struct runner *first = NULL;
    for (struct runner *runner = state->runners;
         runner < state->runners + state->graph->tracks.count; runner++)
        if (runner->list &&
            (!first || spans[runner->span + 1].start_ns < spans[first->span + 1].start_ns))
            first = runner;
    if (!first)
        return false;
    state->now_ns = MAX(state->now_ns, first->blocked_ns + (double)span_ns(&spans[first->span]));
    release_all(state, first->list);
    return true;
}

// False if no step is under way.
static bool finish_next_step(struct replay_state *state)
{
    if (!state->timed.count && !state->on_cores.count)
        return false;
    double speed = MIN(1, state->cores / (double)MAX(state->on_cores.count, 1)),
           timed_ns = state->timed.count ? state->timed.items->ns : INFINITY,
           served_ns = state->on_cores.count
                           ? state->now_ns + (state->on_cores.items->ns - state->served_ns) / speed
                           : INFINITY;
    struct due due = heap_pop(served_ns < timed_ns ? &state->on_cores : &state->timed);
    state->served_ns =
        served_ns < timed_ns ? due.ns : state->served_ns + (timed_ns - state->now_ns) * speed;
    state->now_ns = MIN(served_ns, timed_ns);
    advance(state, due.track);
    return true;
}

// Negative if it gets stuck, which it can only with queues.
static double replay(const struct wait_graph *graph, const struct step *steps,
                     struct semaphore *queues)
{
    struct crowding crowding = find_crowding(graph);
    free(crowding.is_crowded);
    SCOPED_MEMORY struct runner *runners = NEW_ARRAY(struct runner, graph->tracks.count);
    SCOPED_MEMORY uint32_t *waiters = NEW_ARRAY(uint32_t, graph->spans.count);
    SCOPED_MEMORY struct semaphore *locks = NEW_ARRAY(struct semaphore, graph->lock_count + 1);
    for (uint32_t i = 1; i <= graph->lock_count; i++)
        locks[i].count = 1;
    SCOPED_MEMORY struct barrier *barriers = NEW_ARRAY(struct barrier, graph->barrier_count + 1);
    struct replay_state state = {.graph = graph,
                                 .steps = steps,
                                 .runners = runners,
                                 .waiters = waiters,
                                 .locks = locks,
                                 .queues = queues,
                                 .barriers = barriers,
                                 .cores = crowding.cores};
    VEC_EACH (wait, graph->waits)
        barriers[wait->barrier].missing += wait->barrier && steps[wait->span].waits;
    for (uint32_t i = (uint32_t)graph->tracks.count; i--;) {
        const struct graph_track *track = &graph->tracks.items[i];
        runners[i].span = track->first_span;
        state.unfinished += track_has_spans(track) && !track->is_background;
        if (track_has_spans(track))
            VEC_PUSH(state.ready, i);
    }
    while (state.unfinished) {
        if (state.ready.count)
            advance(&state, state.ready.items[--state.ready.count]);
        else if (!finish_next_step(&state) && (queues || !break_circle(&state)))
            break;
    }
    VEC_FREE(state.ready);
    VEC_FREE(state.timed);
    VEC_FREE(state.on_cores);
    return state.unfinished ? -1 : state.end_ns;
}

// What looked like a queue is none if it matters who gets an item.
double schedule_length_ns(const struct wait_graph *graph, const struct step *steps)
{
    SCOPED_MEMORY struct semaphore *queues = NEW_ARRAY(struct semaphore, graph->queue_count + 1);
    double length_ns = graph->queue_count ? replay(graph, steps, queues) : -1;
    return length_ns < 0 ? replay(graph, steps, NULL) : length_ns;
}
