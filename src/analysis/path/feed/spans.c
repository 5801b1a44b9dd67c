// Cuts each track into spans: at the ends of its intervals, and wherever it ended another's wait.
#include "analysis/path/feed/feed.h"

struct cut {
    uint64_t ns, tag;
};

typedef VEC(struct cut) cut_vec;

struct cutting {
    struct feed *feed;
    struct wait_graph *graph;
    cut_vec *cuts;            // by track
    number_vec tags, held_ns; // by span, and by wait
    struct map barriers, locks;
    const struct cut *next_cut, *end_cut;
    uint64_t last_tag; // of the place at which the next span begins
};

enum edge_role { EDGE_OF_INTERVAL = 1, EDGE_OF_RELEASE, EDGE_OF_HOLD };

static uint64_t tag_of(const struct interval *interval, enum edge_role role)
{
    return hash_word(hash_word(key_pair(interval->stack, interval->function) + 1) ^
                     key_pair(interval->kind, role));
}

// Clocks that disagree, signal handlers and runtimes that release one thing as they begin to wait
// for another can put a release where its waker seems to be waiting, or not to be alive.
static void settle_waker(const struct feed *feed, struct interval *wait)
{
    const struct graph_track *waker = &feed->graph->tracks.items[wait->waker];
    if (waker->start_ns > wait->end_ns) {
        wait->waker = 0;
        wait->waker_ns = wait->end_ns;
        return;
    }
    uint64_t ns = MIN(MAX(wait->waker_ns, waker->start_ns), MIN(waker->end_ns, wait->end_ns));
    const interval_vec *own = &feed->tracks[wait->waker].intervals;
    size_t rank = VEC_RANK(*own, start_ns, ns);
    const struct interval *around = rank ? &own->items[rank - 1] : NULL;
    if (around && around->role == INTERVAL_WAIT && ns < interval_release_ns(around)) {
        uint64_t early_ns = interval_release_ns(around) - ns;
        bool is_skew = early_ns < ns - around->start_ns && early_ns < wait->end_ns - wait->start_ns;
        // The path cannot pass a start that lies inside its creator's wait, and would end there.
        is_skew &= wait->kind != WAIT_START || ns + early_ns <= wait->end_ns;
        ns = is_skew ? MIN(ns + early_ns, wait->end_ns) : around->start_ns;
    }
    wait->waker_ns = ns;
}

static struct interval start_of(const struct feed *feed, uint32_t track)
{
    const struct track_feed *fed = &feed->tracks[track];
    uint64_t start_ns = feed->graph->tracks.items[track].start_ns;
    return (struct interval){.end_ns = start_ns,
                             .waker_ns = fed->creator ? fed->created_ns : start_ns,
                             .waker = fed->creator,
                             .role = INTERVAL_WAIT,
                             .kind = WAIT_START,
                             .is_inferred = fed->has_inferred_creator};
}

static void add_cuts_for(struct cutting *work, uint32_t track, struct interval *wait)
{
    if (wait->role != INTERVAL_WAIT || !wait->waker)
        return;
    settle_waker(work->feed, wait);
    if (!wait->waker)
        return;
    cut_vec *cuts = &work->cuts[wait->waker];
    struct cut cut = {.ns = wait->waker_ns, .tag = tag_of(wait, EDGE_OF_RELEASE)};
    if (!wait->barrier || !wait->is_call)
        VEC_PUSH(*cuts, cut);
    if (feed_lock_key(work->feed, track, wait))
        VEC_PUSH(*cuts, {.ns = wait->held_ns, .tag = tag_of(wait, EDGE_OF_HOLD)});
}

static int cut_order(const void *left, const void *right)
{
    const struct cut *a = left, *b = right;
    return a->ns != b->ns ? ORDER_OF(a->ns, b->ns) : ORDER_OF(a->tag, b->tag);
}

static void add_span(struct cutting *work, struct span span, uint64_t end_tag)
{
    VEC_PUSH(work->graph->spans, span);
    VEC_PUSH(work->tags, hash_word(work->last_tag) ^ end_tag);
    work->last_tag = end_tag;
}

static void add_work(struct cutting *work, struct span span, uint64_t end_ns, uint64_t end_tag)
{
    for (; work->next_cut < work->end_cut && work->next_cut->ns < end_ns; work->next_cut++) {
        if (work->next_cut->ns <= span.start_ns)
            continue;
        add_span(work, span, work->next_cut->tag);
        span.start_ns = work->next_cut->ns;
    }
    if (span.start_ns < end_ns)
        add_span(work, span, end_tag);
    work->last_tag = end_tag;
}

static uint32_t number_of(struct map *numbers, uint64_t key)
{
    if (key && !map_get(numbers, key))
        map_put(numbers, key, numbers->count + 1);
    return key ? (uint32_t)map_get(numbers, key) : 0;
}

static uint32_t activity_of(struct feed *feed, uint32_t track, const struct interval *interval)
{
    enum work_kind kind = interval->role == INTERVAL_OPERATION ? WORK_DEVICE
                          : wait_is_for_track(interval->kind)  ? WORK_TRANSFER
                                                               : WORK_BLOCKED;
    return places_activity(&feed->places, (struct activity){.track = track,
                                                            .stack = interval->stack,
                                                            .function = interval->function,
                                                            .kind = (uint8_t)kind,
                                                            .wait_kind = interval->kind});
}

uint32_t feed_summed_wait(struct feed *feed, uint32_t track, const struct interval *sum)
{
    struct wait_graph *graph = feed->graph;
    uint64_t key = hash_word(key_pair(track, sum->waker)) ^ tag_of(sum, EDGE_OF_INTERVAL);
    uint32_t number = number_of(&feed->summed_waits, key);
    if (number == graph->summed_waits.count) {
        VEC_PUSH(graph->summed_waits, {.object = sum->object,
                                       .track = track,
                                       .waker = sum->waker,
                                       .stack = sum->stack,
                                       .mix = (uint32_t)graph->mixes.count,
                                       .kind = sum->kind});
        VEC_ADD(graph->mixes);
    }
    return number;
}

static void add_wait(struct cutting *work, uint32_t track, const struct interval *interval)
{
    struct wait_graph *graph = work->graph;
    uint64_t lock = feed_lock_key(work->feed, track, interval),
             tag = tag_of(interval, EDGE_OF_INTERVAL);
    uint32_t index = (uint32_t)graph->waits.count;
    struct graph_wait wait = {.start_ns = interval->start_ns,
                              .release_ns = interval_release_ns(interval),
                              .end_ns = interval->end_ns,
                              .waker_ns = MIN(interval->waker_ns, interval->end_ns),
                              .object = interval->object,
                              .track = track,
                              .waker = interval->waker,
                              .stack = interval->stack,
                              .function = interval->function,
                              .activity = activity_of(work->feed, track, interval),
                              .span = (uint32_t)graph->spans.count,
                              .lock = number_of(&work->locks, lock),
                              .barrier = wait_is_for_lock(interval->kind)
                                             ? 0
                                             : number_of(&work->barriers, interval->barrier),
                              .kind = interval->kind,
                              .is_idle = interval->is_idle,
                              .is_inferred = interval->is_inferred};
    VEC_PUSH(graph->waits, wait);
    if (lock)
        *VEC_REACH(work->held_ns, index) = MIN(interval->held_ns, wait.waker_ns);
    add_span(work, (struct span){.start_ns = wait.start_ns, .wait = index}, tag);
    add_work(work,
             (struct span){.start_ns = wait.release_ns,
                           .mix = places_pure_mix(&work->feed->places, wait.activity),
                           .wait = index},
             wait.end_ns, tag);
}

static uint32_t mix_of(struct feed *feed, uint32_t track, const struct interval *interval)
{
    if (interval->role != INTERVAL_SUMMED)
        return places_pure_mix(&feed->places, activity_of(feed, track, interval));
    uint32_t number = feed_summed_wait(feed, track, interval);
    feed->graph->summed_waits.items[number].ns += interval->end_ns - interval->start_ns;
    return feed->graph->summed_waits.items[number].mix;
}

static void cut_track(struct cutting *work, uint32_t index, const struct interval *start)
{
    struct wait_graph *graph = work->graph;
    struct graph_track *track = &graph->tracks.items[index];
    cut_vec *cuts = &work->cuts[index];
    VEC_SORT(*cuts, cut_order);
    work->next_cut = cuts->items;
    work->end_cut = cuts->count ? cuts->items + cuts->count : NULL;
    track->first_span = (uint32_t)graph->spans.count;
    track->first_wait = (uint32_t)graph->waits.count;
    add_wait(work, index, start);
    uint64_t ns = track->start_ns;
    VEC_EACH (interval, work->feed->tracks[index].intervals) {
        uint64_t tag = tag_of(interval, EDGE_OF_INTERVAL);
        add_work(work, (struct span){.start_ns = ns}, interval->start_ns, tag);
        if (interval->role == INTERVAL_WAIT)
            add_wait(work, index, interval);
        else
            add_work(work,
                     (struct span){.start_ns = interval->start_ns,
                                   .mix = mix_of(work->feed, index, interval)},
                     interval->end_ns, tag);
        ns = interval->end_ns;
    }
    add_work(work, (struct span){.start_ns = ns}, track->end_ns, 0);
    track->end_span = (uint32_t)graph->spans.count;
    track->end_wait = (uint32_t)graph->waits.count;
    add_span(work, (struct span){.start_ns = track->end_ns}, 0);
    VEC_FREE(*cuts);
    VEC_FREE(work->feed->tracks[index].intervals);
}

// Of several at that time the first, so that a call is posted before it waits. `hint` is the span
// that was found last, since a track's waits mostly follow their waker's spans.
static uint32_t span_from(const struct wait_graph *graph, uint32_t track, uint64_t ns,
                          uint32_t *hint)
{
    const struct graph_track *item = &graph->tracks.items[track];
    const struct span *spans = graph->spans.items;
    uint32_t low = item->first_span + 1, high = item->end_span;
    if (*hint >= low && *hint <= high && spans[*hint].start_ns < ns) {
        uint32_t step = 1;
        for (low = *hint; step < high - low && spans[low + step].start_ns < ns; step *= 2)
            low += step;
        high = low + MIN(step, high - low);
    }
    while (low < high) {
        uint32_t middle = low + (high - low) / 2;
        if (spans[middle].start_ns < ns)
            low = middle + 1;
        else
            high = middle;
    }
    return *hint = low;
}

number_vec feed_cut_spans(struct feed *feed)
{
    struct wait_graph *graph = feed->graph;
    SCOPED_MEMORY cut_vec *cuts = NEW_ARRAY(cut_vec, graph->tracks.count);
    SCOPED_MEMORY struct interval *starts = NEW_ARRAY(struct interval, graph->tracks.count);
    struct cutting work = {.feed = feed, .graph = graph, .cuts = cuts};
    VEC_ADD(work.tags);
    for (uint32_t i = 1; i < graph->tracks.count; i++) {
        starts[i] = start_of(feed, i);
        add_cuts_for(&work, i, &starts[i]);
        VEC_EACH (wait, feed->tracks[i].intervals)
            add_cuts_for(&work, i, wait);
    }
    for (uint32_t i = 1; i < graph->tracks.count; i++)
        if (feed_wants(feed, i))
            cut_track(&work, i, &starts[i]);
    SCOPED_MEMORY uint32_t *hints = NEW_ARRAY(uint32_t, graph->tracks.count);
    VEC_EACH (wait, graph->waits) {
        if (wait->lock)
            wait->hold_span =
                span_from(graph, wait->waker, work.held_ns.items[wait - graph->waits.items],
                          &hints[wait->waker]);
        if (wait->waker)
            wait->waker_span = span_from(graph, wait->waker, wait->waker_ns, &hints[wait->waker]);
    }
    graph->barrier_count = (uint32_t)work.barriers.count;
    graph->lock_count = (uint32_t)work.locks.count;
    map_free(&work.barriers);
    map_free(&work.locks);
    VEC_FREE(work.held_ns);
    return work.tags;
}
