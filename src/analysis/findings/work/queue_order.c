#include "analysis/findings/work/queue_order.h"

#include "analysis/summaries/window.h"

// How many items a producer goes on for after its consumer's last wait but one: that of the last
// wait, with some slack. A queue of one item that is drained takes two. A main thread may also stop
// the run while each producer makes another item.
#define USUAL_ITEMS_AFTER 1.2
#define MOST_ITEMS_AFTER 1.5
#define MOST_ITEMS_AFTER_MAIN_THREAD 2.5

// Others, such as for the word to stop, say nothing of the items.
static bool is_usual_wait(const struct stages *stages, const struct graph_wait *wait)
{
    return wait_was_fed(wait) && wait->stack == stages->wait_stack;
}

// Without a line, the place is the whole function.
static double span_ns_in(const struct work *work, const struct span *span, struct user_place place)
{
    const struct mix *mix = &work->graph->mixes.items[span->mix];
    double ns = 0;
    for (uint32_t i = mix->first; i < mix->first + mix->count; i++) {
        const struct mix_part *part = &work->graph->mix_parts.items[i];
        const struct work_row *row = &work->rows.items[part->activity];
        ns += row->place.function == place.function &&
                      (!place.line || row->place.line == place.line) && work_is_useful(row)
                  ? part->share * (double)span_ns(span)
                  : 0;
    }
    return ns;
}

static uint64_t last_busy_ns(const struct work *work, const struct stages *stages)
{
    const struct wait_graph *graph = work->graph;
    uint32_t team = work->workers[stages->busy->members.items[0]].team;
    for (size_t i = work->path->segments.count; i--;) {
        const struct path_segment *segment = &work->path->segments.items[i];
        if (work->workers[segment->track].team != team)
            continue;
        uint32_t first = graph_span_at(graph, segment->track, segment->from_ns);
        for (uint32_t id = graph_span_at(graph, segment->track, segment->to_ns - 1) + 1;
             id-- > first;) {
            double ns = span_ns_in(work, &graph->spans.items[id],
                                   (struct user_place){.function = stages->busy_function});
            if (ns > 0)
                return MIN(graph->spans.items[id].start_ns + (uint64_t)ns, segment->to_ns);
        }
    }
    return 0;
}

static double items_after_last_wait(const struct work *work, const struct stages *stages)
{
    uint64_t last_fed_ns = 0;
    double sum = 0, squares = 0;
    VEC_EACH (member, stages->waiting->members) {
        const struct graph_track *track = work_track(work, *member);
        uint64_t previous_ns = 0;
        double cycle_ns = 0; // counted only once another follows, since the last may be the stop's
        for (uint32_t id = track->first_wait; id < track->end_wait; id++) {
            const struct graph_wait *wait = &work->graph->waits.items[id];
            if (!is_usual_wait(stages, wait))
                continue;
            sum += cycle_ns;
            squares += cycle_ns * cycle_ns;
            cycle_ns = (double)(wait->end_ns - (previous_ns ? previous_ns : wait->start_ns));
            last_fed_ns = MAX(last_fed_ns, previous_ns);
            previous_ns = wait->end_ns;
        }
    }
    // Weighted by length, since one item can take several waits.
    double item_ns = squares / MAX(sum, 1);
    return (double)excess(last_busy_ns(work, stages), last_fed_ns) / MAX(item_ns, 1);
}

// Whether the waiter did an item's worth of its usual work before it first waited.
static bool worked_ahead(const struct work *work, const struct stages *stages)
{
    SCOPED(map_free) struct map by_line = {0};
    struct user_place usual = {0};
    double usual_ns = 0;
    VEC_EACH (row, work->rows) {
        if (row->track != stages->waiter || !work_is_useful(row))
            continue;
        double ns =
            times_add(&by_line, key_pair(row->place.function, row->place.line), row->all_ns);
        usual = ns > usual_ns ? row->place : usual;
        usual_ns = MAX(ns, usual_ns);
    }
    const struct graph_track *track = work_track(work, stages->waiter);
    uint32_t first = track->first_wait;
    while (first < track->end_wait && !is_usual_wait(stages, &work->graph->waits.items[first]))
        first++;
    uint32_t end = first < track->end_wait ? work->graph->waits.items[first].span : track->end_span;
    double ns = 0;
    for (uint32_t id = track->first_span; id < end; id++)
        ns += span_ns_in(work, &work->graph->spans.items[id], usual);
    return ns * (double)work->workers[stages->waiter].queue_waits >= usual_ns;
}

bool waiter_is_downstream(const struct work *work, const struct stages *stages)
{
    bool is_main =
        stages->waiting->width == 1 && track_is_main_thread(work_track(work, stages->waiter));
    // With neither end in sight, a main thread is the likelier consumer.
    if (!work->path || profile_cuts_time(work->profile))
        return is_main;
    double items = items_after_last_wait(work, stages);
    return items <= USUAL_ITEMS_AFTER ||
           (items / stages->busy->width <=
                (is_main ? MOST_ITEMS_AFTER_MAIN_THREAD : MOST_ITEMS_AFTER) &&
            !worked_ahead(work, stages));
}
