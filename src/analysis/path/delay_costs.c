#include "analysis/path/delay_costs.h"

// A master's spans are looked at once for each of its workers. Beyond this many in all, only every
// second one is, and so on.
#define MOST_VISITS ((uint64_t)1 << 23)

// What both tracks did between their last synchronization and a wait.
struct lateness {
    uint64_t release_ns, since_ns;
    uint32_t wait, pool;
    uint32_t late_span, own_span; // the first ones after `since_ns`
    double worked_ns, waited_ns;  // by the waker
};

// The waits for one track at one place. Samples are too few to tell single waits apart.
struct pool {
    uint32_t track;
    uint8_t wait_kind;
    double worked_ns;
    double delay_ns; // by which the track's functions took longer than those of its waiters
    double direct_ns, indirect_ns;
};

// The time of a mix or a function: that of the late track, less that of its waiters.
struct excess {
    uint32_t pool, item;
    uint32_t activity; // the late track's largest
    double ns, late_ns, largest_ns;
};

struct excesses {
    VEC(struct excess) list;
    struct map by_key;
};

struct charging {
    const struct wait_graph *graph;
    VEC(struct lateness) waits; // by release
    VEC(struct pool) pools;
    struct excesses functions;
    double *worked_ns, *waited_ns; // by span: all before it, over all tracks
};

static bool is_charged(const struct graph_wait *wait)
{
    return wait->waker && wait->kind != WAIT_START && !wait->is_idle && graph_waited_ns(wait);
}

// A helper that waits all the time loses nothing by it, though it passes on the delay of others.
static uint64_t lost_ns(const struct wait_graph *graph, const struct graph_wait *wait)
{
    const struct graph_track *track = &graph->tracks.items[wait->track];
    bool is_main = track->item->tid == track->item->pid && !graph->profile->has_mpi;
    return track->is_worker || is_main ? graph_waited_ns(wait) : 0;
}

static struct excess *excess_of(struct excesses *all, uint32_t pool, uint32_t item)
{
    uint64_t place = map_get(&all->by_key, key_pair(pool, item));
    if (!place) {
        VEC_PUSH(all->list, {.pool = pool, .item = item});
        map_put(&all->by_key, key_pair(pool, item), place = all->list.count);
    }
    return &all->list.items[place - 1];
}

static void excesses_free(struct excesses *all)
{
    VEC_FREE(all->list);
    map_free(&all->by_key);
}

static int release_order(const void *left, const void *right)
{
    const struct lateness *a = left, *b = right;
    return a->release_ns != b->release_ns ? ORDER_OF(a->release_ns, b->release_ns)
                                          : ORDER_OF(a->wait, b->wait);
}

static void sum_spans(struct charging *work)
{
    const struct wait_graph *graph = work->graph;
    work->worked_ns = NEW_ARRAY(double, graph->spans.count + 1);
    work->waited_ns = NEW_ARRAY(double, graph->spans.count + 1);
    for (size_t i = 0; i < graph->spans.count; i++) {
        const struct span *span = &graph->spans.items[i];
        bool is_wait = !span->mix && is_charged(&graph->waits.items[span->wait]);
        work->worked_ns[i + 1] = work->worked_ns[i] + (span->mix ? (double)span_ns(span) : 0);
        work->waited_ns[i + 1] = work->waited_ns[i] + (is_wait ? (double)span_ns(span) : 0);
    }
}

static uint32_t pool_of(struct charging *work, struct map *pools, const struct graph_wait *wait)
{
    uint64_t key = hash_word(key_pair(wait->waker, wait->kind)) ^
                   key_pair(work->graph->activities.items[wait->activity].user_function,
                            work->graph->activities.items[wait->activity].line),
             place = map_get(pools, key);
    if (!place) {
        VEC_PUSH(work->pools, {.track = wait->waker, .wait_kind = wait->kind});
        map_put(pools, key, place = work->pools.count);
    }
    return (uint32_t)place - 1;
}

// For each wait, when its track last left a barrier. The caller frees them.
static uint64_t *find_last_barriers(const struct wait_graph *graph)
{
    uint64_t *left_ns = NEW_ARRAY(uint64_t, graph->spans.count);
    VEC_EACH (track, graph->tracks) {
        uint64_t ns = track->start_ns;
        for (uint32_t i = track->first_span; track_has_spans(track) && i <= track->end_span; i++) {
            const struct graph_wait *wait = &graph->waits.items[graph->spans.items[i].wait];
            left_ns[i] = ns;
            ns = wait->barrier ? wait->release_ns : ns;
        }
    }
    return left_ns;
}

// A lock's holder was late by what it did while the other waited.
static void find_intervals(struct charging *work)
{
    const struct wait_graph *graph = work->graph;
    SCOPED_MEMORY uint64_t *barriers_ns = find_last_barriers(graph);
    struct map pairs = {0}, pools = {0};
    VEC_EACH (late, work->waits) {
        const struct graph_wait *wait = &graph->waits.items[late->wait];
        uint64_t pair = key_pair(MIN(wait->track, wait->waker), MAX(wait->track, wait->waker)),
                 since_ns = MIN(barriers_ns[wait->span], barriers_ns[wait->waker_span]);
        since_ns = MAX(since_ns, MAX(graph->tracks.items[wait->track].start_ns,
                                     graph->tracks.items[wait->waker].start_ns));
        since_ns = MAX(since_ns, map_get(&pairs, pair));
        late->since_ns = wait->lock ? wait->start_ns : MIN(since_ns, wait->start_ns);
        if (!wait->lock && !wait->barrier)
            map_put(&pairs, pair, wait->release_ns);
        late->pool = pool_of(work, &pools, wait);
        late->late_span = MIN(graph_span_at(graph, wait->waker, late->since_ns), wait->waker_span);
        late->own_span = MIN(graph_span_at(graph, wait->track, late->since_ns), wait->span);
        late->worked_ns = work->worked_ns[wait->waker_span] - work->worked_ns[late->late_span];
        late->waited_ns = work->waited_ns[wait->waker_span] - work->waited_ns[late->late_span];
        const struct span *first = &graph->spans.items[late->late_span];
        double *cut_ns = first->mix ? &late->worked_ns : &late->waited_ns;
        if (late->late_span < wait->waker_span &&
            (first->mix || is_charged(&graph->waits.items[first->wait])))
            *cut_ns -= (double)MIN(excess(late->since_ns, first->start_ns), span_ns(first));
        work->pools.items[late->pool].worked_ns += late->worked_ns;
    }
    map_free(&pairs);
    map_free(&pools);
}

static void add_spans(const struct wait_graph *graph, struct excesses *mixes,
                      const struct lateness *late, uint32_t first, uint32_t end, double factor,
                      uint32_t stride)
{
    for (uint32_t i = first + (uint32_t)(hash_word(late->wait) % stride); i < end; i += stride) {
        const struct span *span = &graph->spans.items[i];
        if (!span->mix)
            continue;
        struct excess *sum = excess_of(mixes, late->pool, span->mix);
        double ns =
            factor * stride * (double)excess(span[1].start_ns, MAX(span->start_ns, late->since_ns));
        sum->ns += ns;
        sum->late_ns += MAX(ns, 0);
    }
}

static void compare_profiles(struct charging *work)
{
    const struct wait_graph *graph = work->graph;
    uint64_t visits = 0;
    VEC_EACH (late, work->waits)
        visits += graph->waits.items[late->wait].waker_span - late->late_span +
                  graph->waits.items[late->wait].span - late->own_span;
    uint32_t stride = (uint32_t)(visits / MOST_VISITS + 1);
    struct excesses mixes = {0};
    VEC_EACH (late, work->waits) {
        const struct graph_wait *wait = &graph->waits.items[late->wait];
        add_spans(graph, &mixes, late, late->late_span, wait->waker_span, 1, stride);
        add_spans(graph, &mixes, late, late->own_span, wait->span, -1, stride);
    }
    VEC_EACH (sum, mixes.list) {
        const struct mix *mix = &graph->mixes.items[sum->item];
        for (uint32_t i = mix->first; i < mix->first + mix->count; i++) {
            struct mix_part part = graph->mix_parts.items[i];
            struct excess *function = excess_of(
                &work->functions, sum->pool, graph->activities.items[part.activity].user_function);
            function->ns += sum->ns * part.share;
            if (sum->late_ns * part.share > function->largest_ns) {
                function->largest_ns = sum->late_ns * part.share;
                function->activity = part.activity;
            }
        }
    }
    excesses_free(&mixes);
    VEC_EACH (function, work->functions.list)
        work->pools.items[function->pool].delay_ns += MAX(function->ns, 0);
}

// From the last wait to the first. What a wait passes on goes to a range of its waker's waits, in
// proportion to their lengths; `steps` has the changes of that rate from each span to the one
// before.
static void carry_back(struct charging *work)
{
    const struct wait_graph *graph = work->graph;
    SCOPED_MEMORY double *steps = NEW_ARRAY(double, graph->spans.count);
    SCOPED_MEMORY double *carried_ns = NEW_ARRAY(double, graph->spans.count);
    SCOPED_MEMORY double *rates = NEW_ARRAY(double, graph->tracks.count);
    SCOPED_MEMORY uint32_t *reached = NEW_ARRAY(uint32_t, graph->tracks.count);
    for (size_t i = 0; i < graph->tracks.count; i++)
        reached[i] = graph->tracks.items[i].end_span + 1;
    for (size_t i = work->waits.count; i--;) {
        const struct lateness *late = &work->waits.items[i];
        const struct graph_wait *wait = &graph->waits.items[late->wait];
        while (reached[wait->track] > wait->span)
            rates[wait->track] += steps[--reached[wait->track]];
        struct pool *pool = &work->pools.items[late->pool];
        // At a tie, or where clocks disagree, the waker's last wait may have been charged already.
        uint32_t first = late->late_span, end = MIN(wait->waker_span, reached[wait->waker]);
        double own_ns = (double)lost_ns(graph, wait),
               later_ns = MAX(0, rates[wait->track] * (double)graph_waited_ns(wait) +
                                     carried_ns[wait->span]),
               waited_ns = first < end ? late->waited_ns - (work->waited_ns[wait->waker_span] -
                                                            work->waited_ns[end])
                                       : 0,
               delay_ns =
                   pool->worked_ns > 0 ? pool->delay_ns * late->worked_ns / pool->worked_ns : 0,
               kept = waited_ns > 0 ? delay_ns / (delay_ns + waited_ns) : 1;
        pool->direct_ns += kept * own_ns;
        pool->indirect_ns += kept * later_ns;
        if (waited_ns <= 0)
            continue;
        double rate = (1 - kept) * (own_ns + later_ns) / waited_ns;
        steps[end - 1] += rate;
        steps[first] -= rate;
        carried_ns[first] +=
            rate * (waited_ns - (work->waited_ns[end] - work->waited_ns[first + 1]));
    }
}

static int cost_order(const void *left, const void *right)
{
    const struct delay_cost *a = left, *b = right;
    double a_ns = a->direct_ns + a->indirect_ns, b_ns = b->direct_ns + b->indirect_ns;
    return a_ns != b_ns
               ? ORDER_OF(b_ns, a_ns)
               : ORDER_OF(key_pair(a->track, a->function), key_pair(b->track, b->function));
}

// Of several pools, the one that cost most gives the activity and the kind.
static void add_cost(struct delay_costs *all, struct map *places, const struct pool *pool,
                     const struct excess *function, double share)
{
    struct delay_cost cost = {.track = pool->track,
                              .function = function->item,
                              .activity = function->activity,
                              .wait_kind = pool->wait_kind,
                              .direct_ns = share * pool->direct_ns,
                              .indirect_ns = share * pool->indirect_ns};
    uint64_t key = key_pair(cost.track, cost.function), place = map_get(places, key);
    if (cost.direct_ns + cost.indirect_ns <= 0)
        return;
    if (!place) {
        VEC_PUSH(all->costs, cost);
        map_put(places, key, all->costs.count);
        return;
    }
    struct delay_cost *known = &all->costs.items[place - 1],
                      sum = cost_order(&cost, known) < 0 ? cost : *known;
    sum.direct_ns = known->direct_ns + cost.direct_ns;
    sum.indirect_ns = known->indirect_ns + cost.indirect_ns;
    *known = sum;
}

static void share_out(const struct charging *work, struct delay_costs *all)
{
    struct map places = {0};
    VEC_EACH (function, work->functions.list) {
        const struct pool *pool = &work->pools.items[function->pool];
        if (function->ns > 0)
            add_cost(all, &places, pool, function, function->ns / pool->delay_ns);
    }
    VEC_EACH (pool, work->pools)
        if (pool->delay_ns <= 0)
            add_cost(all, &places, pool, &(struct excess){0}, 1);
    map_free(&places);
    VEC_SORT(all->costs, cost_order);
}

static void delay_costs_free(void *cached)
{
    struct delay_costs *all = cached;
    VEC_FREE(all->costs);
    free(all);
}

const struct delay_costs *profile_delay_costs(const struct profile *profile)
{
    if (profile_cached(profile, CACHED_DELAY_COSTS))
        return profile_cached(profile, CACHED_DELAY_COSTS);
    struct charging work = {.graph = profile_graph(profile)};
    struct delay_costs *all =
        profile_keep(profile, CACHED_DELAY_COSTS, NEW(struct delay_costs), delay_costs_free);
    VEC_EACH (wait, work.graph->waits) {
        if (!is_charged(wait))
            continue;
        VEC_PUSH(work.waits, {.release_ns = wait->release_ns,
                              .wait = (uint32_t)(wait - work.graph->waits.items)});
        all->waited_ns += lost_ns(work.graph, wait);
    }
    if (!work.waits.count)
        return all;
    VEC_SORT(work.waits, release_order);
    sum_spans(&work);
    find_intervals(&work);
    compare_profiles(&work);
    carry_back(&work);
    share_out(&work, all);
    VEC_FREE(work.waits);
    VEC_FREE(work.pools);
    excesses_free(&work.functions);
    free(work.worked_ns);
    free(work.waited_ns);
    return all;
}
