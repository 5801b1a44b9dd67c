#include "capture/epochs/summing.h"

#include "capture/epochs/edges.h"
#include "capture/facts.h"

// A viewer reads an epoch's events to show any moment of it, which this keeps to tens of ms.
#define MOST_EVENTS ((uint64_t)1 << 20)
// Finding and unpacking a chunk takes as long as this many events.
#define CHUNK_WORK 64
// But such epochs may not add more than a few percent to the file.
#define LEAST_EVENTS_PER_BYTE 8

void epochs_begin(struct epoch_summing *epochs, const struct catalog *catalog)
{
    *epochs = (struct epoch_summing){
        .catalog = catalog, .open.has_detail = true, .most_work = MOST_EVENTS};
    accumulator_begin(&epochs->sums, catalog, 0, UINT64_MAX);
    accumulator_begin(&epochs->whole, catalog, 0, UINT64_MAX);
    epochs->merger.model =
        (struct merger){.catalog = catalog, .sink = accumulator_sink(&epochs->sums)};
}

void epochs_free(struct epoch_summing *epochs)
{
    grouped_merger_free(&epochs->merger);
    accumulator_free(&epochs->sums);
    accumulator_free(&epochs->whole);
    VEC_FREE(epochs->chunks);
}

void epochs_add_chunk(struct epoch_summing *epochs, const struct chunk *chunk, uint32_t events,
                      struct buffer *content)
{
    bool is_parent = track_at(epochs->catalog, chunk->track)->kind < TRACK_THREAD;
    grouped_merger_add(&epochs->merger,
                       is_parent ? GROUP_PARENTS
                                 : GROUP_FIRST_FREE + (epochs->is_by_time ? 0 : chunk->track),
                       chunk, content, 0);
    VEC_PUSH(epochs->chunks, {.first_ns = chunk->first_ns,
                              .last_ns = chunk->last_ns,
                              .events = events,
                              .is_written = chunk->offset != 0});
}

// Ends are whole multiples of the length by the calendar, so that all nodes have the same ones.
static uint64_t end_after(const struct epoch_summing *epochs, uint64_t ns)
{
    uint64_t start_ns = epochs->sums.from_ns, length_ns = SHORTEST_EPOCH_NS,
             calendar_ns = fact_value(epochs->catalog, FACT_CALENDAR_NS) + (ns - start_ns);
    while (length_ns < LONGEST_EPOCH_NS && ns - start_ns >= 2 * length_ns * EPOCHS_PER_DOUBLING)
        length_ns *= 2;
    return ns + MIN(length_ns - calendar_ns % length_ns, UINT64_MAX - ns);
}

// The facts are set after the writer is opened, and the probes' cost with the first process.
static void take_facts(struct epoch_summing *epochs)
{
    epochs->sums.nesting.probe_cost_ps = fact_value(epochs->catalog, FACT_PROBE_COST_PS);
    if (epochs->due_ns)
        return;
    epochs->open.start_ns = epochs->open.end_ns = epochs->sums.from_ns = epochs->whole.from_ns =
        fact_value(epochs->catalog, FACT_START_NS);
    epochs->due_ns = end_after(epochs, epochs->open.start_ns);
}

static int by_last_time(const void *a, const void *b)
{
    return ORDER_OF(((const struct summed_chunk *)a)->last_ns,
                    ((const struct summed_chunk *)b)->last_ns);
}

uint64_t epochs_time_for(struct epoch_summing *epochs, uint64_t *events)
{
    VEC_SORT(epochs->chunks, by_last_time);
    uint64_t ns = 0;
    VEC_EACH (chunk, epochs->chunks) {
        if (chunk->events > *events)
            return ns;
        *events -= chunk->events;
        ns = MIN(chunk->last_ns, UINT64_MAX - 1) + 1;
    }
    return UINT64_MAX;
}

static uint64_t next_end_ns(struct epoch_summing *epochs)
{
    uint64_t end_ns = epochs->due_ns, work = epochs->work, summed_ns = epochs->open.end_ns;
    VEC_SORT(epochs->chunks, by_last_time);
    VEC_EACH (chunk, epochs->chunks) {
        work += chunk->is_written ? chunk->events + CHUNK_WORK : 0;
        if (work >= epochs->most_work)
            return MIN(end_ns, MAX(MIN(chunk->last_ns, UINT64_MAX - 1), summed_ns) + 1);
    }
    return end_ns;
}

// A coroutine that moves between threads takes its open calls along, so from the first sign of one
// the tracks are no longer summed apart.
static void watch_coroutines(struct epoch_summing *epochs)
{
    if (epochs->is_by_time)
        return;
    struct stack_switches switches = {0};
    stack_switches_add(&switches, &epochs->sums.nesting);
    if (switches.suspending.count) {
        epochs->open.is_inexact = stack_switches_cross_threads(&switches, epochs->catalog);
        epochs->is_by_time = true;
        grouped_merger_join(&epochs->merger);
    }
    stack_switches_free(&switches);
}

static void sum_before(struct epoch_summing *epochs, uint64_t end_ns)
{
    grouped_merger_run(&epochs->merger, end_ns == UINT64_MAX ? end_ns : excess(end_ns, 1));
    watch_coroutines(epochs);
    size_t kept = 0;
    VEC_EACH (chunk, epochs->chunks) {
        epochs->open.has_detail &= chunk->is_written || chunk->first_ns >= end_ns;
        if (chunk->last_ns >= end_ns) {
            epochs->chunks.items[kept++] = *chunk;
        } else if (chunk->is_written) {
            epochs->open.events += chunk->events;
            epochs->work += chunk->events + CHUNK_WORK;
        }
    }
    epochs->chunks.count = kept;
}

// A long time without events is one epoch.
static void skip_empty_epochs(struct epoch_summing *epochs, uint64_t settled_ns)
{
    if (epochs->open.end_ns > epochs->open.start_ns)
        return;
    VEC_EACH (chunk, epochs->chunks)
        settled_ns = MIN(settled_ns, chunk->first_ns);
    if (settled_ns > epochs->due_ns && settled_ns - epochs->due_ns > 2 * LONGEST_EPOCH_NS)
        epochs->due_ns = end_after(epochs, settled_ns - LONGEST_EPOCH_NS);
}

void epochs_sum_on(struct epoch_summing *epochs, uint64_t settled_ns)
{
    epochs->open.end_ns = MAX(epochs->open.end_ns, settled_ns);
    sum_before(epochs, epochs->open.end_ns);
}

bool epochs_sum_until(struct epoch_summing *epochs, uint64_t settled_ns)
{
    take_facts(epochs);
    skip_empty_epochs(epochs, settled_ns);
    uint64_t end_ns = next_end_ns(epochs);
    bool ends = end_ns <= settled_ns && end_ns < UINT64_MAX;
    epochs_sum_on(epochs, MIN(end_ns, settled_ns));
    return ends;
}

void epochs_sum_rest(struct epoch_summing *epochs, uint64_t end_ns)
{
    epochs->open.end_ns = MAX(end_ns, epochs->open.start_ns + 1);
    sum_before(epochs, UINT64_MAX);
}

static void mark_crossing(UNUSED void *context, struct slice *slice, bool is_running)
{
    slice->crossing = is_running ? CROSSING_OPEN : 0;
}

void epochs_advance(struct epoch_summing *epochs, const struct edges *edges, struct totals *totals,
                    uint64_t bytes)
{
    struct accumulator *sums = &epochs->sums;
    epochs->whole.totals.pauses = sums->totals.pauses;
    accumulator_add_epoch(&epochs->whole, edges, totals);
    epochs->whole.totals.pauses = (struct pauses){0};

    uint64_t start_ns = epochs->open.end_ns;
    totals_reset(&sums->totals);
    nesting_each_slice(&sums->nesting, mark_crossing, NULL);
    VEC_EACH (held, sums->held)
        held->first = (struct first_reading){0};
    struct crossings *crossings = &sums->crossings;
    crossings->calls.count = crossings->events.count = crossings->arguments.count = 0;
    crossings->before_ns = crossings->reach_ns = start_ns;

    epochs->open = (struct epoch){.start_ns = start_ns, .end_ns = start_ns, .has_detail = true};
    epochs->due_ns = end_after(epochs, start_ns);
    epochs->work = 0;
    epochs->most_work = MAX(MOST_EVENTS, bytes * LEAST_EVENTS_PER_BYTE);
}
