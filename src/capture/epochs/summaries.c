#include "capture/epochs/summaries.h"

#include "base/progress_meter.h"
#include "capture/epochs/reading.h"
#include "capture/replay.h"
#include "capture/sums/readings.h"

struct range {
    const struct capture *capture;
    const epoch_vec *epochs;
    const struct edges *last; // of the last epoch, which has all pauses
    struct accumulator sums;
    bool reads_events;
    bool has_open_calls; // the accumulator has taken the events of the epoch before
    bool is_past;        // the epoch before lies behind the range
    bool is_damaged;
};

void epochs_widen(const struct capture *capture, uint64_t *from_ns, uint64_t *to_ns)
{
    const epoch_vec *epochs = &capture->epochs;
    size_t first = epoch_at(epochs, *from_ns), last = epoch_at(epochs, *to_ns);
    if (first < epochs->count && !epochs->items[first].has_detail && *from_ns <= *to_ns)
        *from_ns = MIN(*from_ns, epochs->items[first].start_ns);
    if (last < epochs->count && !epochs->items[last].has_detail &&
        *to_ns > epochs->items[last].start_ns)
        *to_ns = epochs->items[last].end_ns;
}

// The edges at the start of an epoch, or behind the last.
static void read_edges_before(struct range *range, size_t index, struct edges *edges)
{
    const struct epoch *before = &range->epochs->items[index - 1];
    range->is_damaged |=
        !epoch_read_edges(range->capture, before->own.edges, before->end_ns, edges);
}

static void set_pauses(struct range *range, const struct pauses *pauses)
{
    pauses_free(&range->sums.totals.pauses);
    pauses_copy(&range->sums.totals.pauses, pauses);
}

// Calls are stored as the whole run counts them.
static void recount(void *context, struct slice *slice, bool is_running)
{
    const struct range *range = context;
    uint64_t ns = slice->start.ns;
    if ((ns < range->sums.from_ns && range->sums.from_ns > range->capture->start_ns) ||
        ns > range->sums.to_ns || (range->is_past && !is_running)) {
        slice->counted = false;
        slice->earlier_ns = 0;
    }
}

static void resume_calls(struct range *range, size_t index)
{
    if (EXCHANGE(range->has_open_calls, true))
        return;
    bool is_last = index == range->epochs->count;
    SCOPED(edges_free) struct edges read = {0};
    if (index && !is_last)
        read_edges_before(range, index, &read);
    const struct edges *edges = is_last ? range->last : &read;
    set_pauses(range, &edges->paths.pauses);
    accumulator_resume_calls(&range->sums, edges);
    nesting_each_slice(&range->sums.nesting, recount, range);
}

// The epochs that follow tell how the open calls end.
static void leave_calls(struct range *range)
{
    if (!EXCHANGE(range->has_open_calls, false))
        return;
    nesting_clear(&range->sums.nesting);
    set_pauses(range, &range->last->paths.pauses);
}

static void add_chunks(struct range *range, struct epoch_chunks chunks, uint64_t end_ns,
                       bool is_inside)
{
    SCOPED(edges_free) struct edges edges;
    SCOPED(totals_free) struct totals totals = {0};
    range->is_damaged |= !epoch_read_edges(range->capture, chunks.edges, end_ns, &edges);
    range->is_damaged |= is_inside && !epoch_read_totals(range->capture, chunks.totals, &totals);
    accumulator_add_epoch(&range->sums, &edges, is_inside ? &totals : NULL);
}

// Gives the first epoch that is still to be taken.
static size_t begin(struct range *range)
{
    const epoch_vec *epochs = range->epochs;
    uint64_t from_ns = range->sums.from_ns;
    size_t first = epoch_at(epochs, from_ns);
    set_pauses(range, &range->last->paths.pauses);
    if (first) {
        SCOPED(edges_free) struct edges edges;
        read_edges_before(range, first, &edges);
        VEC_EACH (counter, edges.counters)
            readings_resume(&range->sums, counter->id, counter->held);
    }
    for (size_t end = epoch_at(epochs, range->sums.to_ns);
         end && from_ns <= epochs->items->start_ns; end--) {
        const struct epoch *epoch = &epochs->items[end - 1];
        if (epoch->so_far.totals) {
            add_chunks(range, epoch->so_far, epoch->end_ns, true);
            return end;
        }
    }
    return first;
}

// A call that comes in pieces has one duration, of which an epoch cannot tell the part in the
// range.
static bool cuts_split_calls(const struct range *range, size_t first)
{
    const epoch_vec *epochs = range->epochs;
    bool cuts = false;
    for (size_t i = first ? first - 1 : 0;
         i < epochs->count && epochs->items[i].start_ns <= range->sums.to_ns; i++)
        cuts |= epochs->items[i].is_split;
    return cuts && range->sums.from_ns > epochs->items->start_ns;
}

static void sum_range(struct range *range)
{
    const struct capture *capture = range->capture;
    const epoch_vec *epochs = range->epochs;
    uint64_t from_ns = range->sums.from_ns, to_ns = range->sums.to_ns;
    size_t first = begin(range);
    bool needs_all_events = cuts_split_calls(range, first);
    SCOPED_PROGRESS(progress, "summing epochs", epochs->count - first);
    for (size_t i = first; i < epochs->count; i++, meter_advance(&progress, 1)) {
        const struct epoch *epoch = &epochs->items[i];
        bool can_replay = range->reads_events && epoch->has_detail,
             is_inside = epoch->start_ns >= from_ns && epoch->end_ns - 1 <= to_ns,
             is_behind = epoch->start_ns > to_ns || (epoch->start_ns == to_ns && !can_replay);
        if (can_replay &&
            (is_behind ? i && epoch[-1].is_split && (range->has_open_calls || !range->is_past)
                       : !is_inside || needs_all_events)) {
            resume_calls(range, i);
            replay_epoch(capture, i, accumulator_sink(&range->sums));
        } else {
            leave_calls(range);
            if (!is_behind || epoch->reach_ns <= to_ns)
                add_chunks(range, epoch->own, epoch->end_ns, !is_behind);
        }
        range->is_past = is_behind;
    }
    resume_calls(range, epochs->count);
    if (range->reads_events)
        replay_epoch(capture, epochs->count, accumulator_sink(&range->sums));
    accumulator_end(&range->sums, capture->end_ns);
}

static bool read_last_edges(const struct capture *capture, struct edges *edges)
{
    const struct epoch *last = &VEC_LAST(capture->epochs);
    return epoch_read_edges(capture, last->own.edges, last->end_ns, edges);
}

bool epochs_sum(const struct capture *capture, uint64_t from_ns, uint64_t to_ns,
                struct totals *totals)
{
    bool has_all_events = true, is_inexact = false;
    VEC_EACH (epoch, capture->epochs) {
        has_all_events &= epoch->has_detail;
        is_inexact |= epoch->is_inexact;
    }
    if (!capture->epochs.count || (is_inexact && has_all_events))
        return false;
    SCOPED(edges_free) struct edges last;
    struct range range = {.capture = capture,
                          .epochs = &capture->epochs,
                          .last = &last,
                          .reads_events = true,
                          .is_damaged = !read_last_edges(capture, &last)};
    accumulator_begin(&range.sums, &capture->catalog, from_ns, to_ns);
    sum_range(&range);
    if (range.is_damaged && has_all_events) {
        totals_free(&range.sums.totals);
        return false;
    }
    *totals = range.sums.totals;
    totals_sort(totals);
    return true;
}

void epochs_each(const struct capture *capture,
                 void (*take)(void *context, size_t epoch, const struct totals *), void *context)
{
    if (!capture->epochs.count)
        return;
    SCOPED(edges_free) struct edges last;
    bool is_damaged = !read_last_edges(capture, &last);
    VEC_EACH (epoch, capture->epochs) {
        struct range range = {.capture = capture,
                              .epochs = &capture->epochs,
                              .last = &last,
                              .is_damaged = is_damaged};
        accumulator_begin(&range.sums, &capture->catalog, epoch->start_ns, epoch->end_ns);
        sum_range(&range);
        take(context, (size_t)(epoch - capture->epochs.items), &range.sums.totals);
        totals_free(&range.sums.totals);
    }
}
