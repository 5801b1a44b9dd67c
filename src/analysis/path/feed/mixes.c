// Says what each span on the CPU consists of.
//
// A long span has samples of its own. Short ones mostly have none, so those of a similar length
// between the same two places of the program form a pool, and share its samples. Which pool a span
// goes to does not depend on whether a sample fell in it, so no function is favoured.
#include "analysis/path/feed/feed.h"

// From this many samples on, a span's own tell more than those of its like.
#define OWN_SAMPLES 8
// The summed waits of a place are explained by this many of their waker's activities.
#define MOST_STAND_INS 16

struct weight {
    uint32_t pool, activity;
    double ns;
};

typedef VEC(struct weight) weight_vec;

struct pool {
    uint32_t team, mix;
    uint64_t length_ns, sampled_ns;
};

// A track; or all tracks of one name that are too short-lived to have samples of their own.
struct team {
    uint32_t track;
    uint32_t whole; // the pool of all its samples, which stands in where a pool has none
    uint64_t length_ns, sampled_ns;
    uint64_t lacked_ns; // by the pools that are longer than their samples
    uint64_t ready_ns;
};

struct mixing {
    struct feed *feed;
    struct wait_graph *graph;
    const number_vec *tags;
    VEC(struct pool) pools;
    VEC(struct team) teams;
    struct map pools_by_key, teams_by_key;
    weight_vec weights;
    struct map weights_by_key;
    uint32_t *pool_of_span;
};

static bool is_on_cpu(const struct span *span)
{
    return !span->mix && !span->wait;
}

static void add_weight(struct mixing *work, uint32_t pool, uint32_t activity, double ns)
{
    uint64_t place = map_get(&work->weights_by_key, key_pair(pool, activity));
    if (!place) {
        VEC_PUSH(work->weights, {.pool = pool, .activity = activity});
        map_put(&work->weights_by_key, key_pair(pool, activity), place = work->weights.count);
    }
    work->weights.items[place - 1].ns += ns;
}

static uint32_t new_pool(struct mixing *work, uint32_t team)
{
    VEC_PUSH(work->pools, {.team = team});
    return (uint32_t)work->pools.count - 1;
}

static uint32_t team_of(struct mixing *work, uint32_t index, uint64_t period_ns)
{
    const struct graph_track *track = &work->graph->tracks.items[index];
    uint64_t key = hash_word(key_pair(index - track->id + 1, track->item->name)) ^
                   track_is_main(track),
             place = map_get(&work->teams_by_key, key);
    // Samples that add up to the kernel's count need no help. Ranks must stay apart, however few
    // of their samples are read.
    bool is_rank = track_is_main(track) && work->graph->tracks.items[track->process].item->ranks;
    bool is_brief =
        !is_rank && track->end_ns - track->start_ns < OWN_SAMPLES * period_ns &&
        work->feed->tracks[index].sampled_ns != track->item->user_ns + track->item->system_ns;
    if (is_brief && place)
        return (uint32_t)place - 1;
    uint32_t team = (uint32_t)work->teams.count;
    VEC_PUSH(work->teams, {.track = index, .whole = new_pool(work, team)});
    if (is_brief)
        map_put(&work->teams_by_key, key, team + 1);
    return team;
}

// Two classes for each doubling.
static unsigned length_class(uint64_t ns)
{
    unsigned bits = 63 - (unsigned)__builtin_clzll(ns | 2);
    return 2 * bits + (ns >> (bits - 1) & 1);
}

static uint32_t shared_pool(struct mixing *work, uint32_t team, uint32_t span)
{
    uint64_t key = work->tags->items[span] ^
                   hash_word(
                       key_pair(team, length_class(span_ns(&work->graph->spans.items[span]))) + 1),
             pool = map_get(&work->pools_by_key, key);
    if (!pool)
        map_put(&work->pools_by_key, key, pool = new_pool(work, team));
    return (uint32_t)pool;
}

static uint32_t next_on_cpu(const struct wait_graph *graph, uint32_t span, uint32_t end)
{
    while (span < end && !is_on_cpu(&graph->spans.items[span]))
        span++;
    return span;
}

// A sample that falls in a sleep was taken on the way into it, so it counts for the span before.
static void pool_track(struct mixing *work, uint32_t index)
{
    struct wait_graph *graph = work->graph;
    const struct graph_track *track = &graph->tracks.items[index];
    const struct track_feed *fed = &work->feed->tracks[index];
    unsigned level = work->feed->level;
    uint64_t period_ns = feed_sample_period_ns(work->feed, track->part);
    uint32_t team =
        team_of(work, index, stretches_in_graph(&graph->stretches, track->start_ns, period_ns));
    bool has_stacks = part_is_sampled(track->part);
    size_t first = 0;
    for (uint32_t span = next_on_cpu(graph, track->first_span, track->end_span), next;
         span < track->end_span; span = next) {
        next = next_on_cpu(graph, span + 1, track->end_span);
        uint64_t until_ns = next < track->end_span ? graph->spans.items[next].start_ns : UINT64_MAX,
                 ns = span_ns(&graph->spans.items[span]), sampled_ns = 0;
        size_t end = first;
        for (; end < fed->samples.count && fed->samples.items[end].ns <= until_ns; end++)
            sampled_ns += fed->samples.items[end].cpu_ns << level;
        uint64_t own_from_ns = stretches_in_graph(
            &graph->stretches, graph->spans.items[span].start_ns, OWN_SAMPLES * period_ns);
        uint32_t pool = ns >= own_from_ns || sampled_ns == ns ? new_pool(work, team)
                                                              : shared_pool(work, team, span);
        work->pool_of_span[span] = pool;
        work->pools.items[pool].length_ns += ns;
        work->pools.items[pool].sampled_ns += sampled_ns;
        work->teams.items[team].length_ns += ns;
        work->teams.items[team].sampled_ns += sampled_ns;
        for (; first < end; first++) {
            const struct sample *sample = &fed->samples.items[first];
            uint32_t activity = places_activity(
                &work->feed->places, (struct activity){.track = index,
                                                       .stack = has_stacks ? sample->stack : 0,
                                                       .function = has_stacks ? 0 : sample->stack,
                                                       .kind = WORK_CPU});
            add_weight(work, pool, activity, (double)sample->cpu_ns);
            add_weight(work, work->teams.items[team].whole, activity, (double)sample->cpu_ns);
        }
    }
    work->teams.items[team].ready_ns += fed->most_ready_ns;
}

static int weight_order(const void *left, const void *right)
{
    const struct weight *a = left, *b = right;
    return a->pool != b->pool ? ORDER_OF(a->pool, b->pool)
           : a->ns != b->ns   ? ORDER_OF(b->ns, a->ns)
                              : ORDER_OF(a->activity, b->activity);
}

static void add_part(struct wait_graph *graph, struct mix *mix, uint32_t activity, double share)
{
    if (!mix->count)
        mix->first = (uint32_t)graph->mix_parts.count;
    if (share > 0) {
        VEC_PUSH(graph->mix_parts, {.activity = activity, .share = share});
        mix->count++;
    }
}

static void add_parts(struct wait_graph *graph, struct mix *mix, const struct weight *first,
                      const struct weight *end, double share)
{
    double all_ns = 0;
    for (const struct weight *weight = first; weight < end; weight++)
        all_ns += weight->ns;
    for (const struct weight *weight = first; weight < end && all_ns > 0; weight++)
        add_part(graph, mix, weight->activity, share * (weight->ns / all_ns));
}

// A pool's samples fall short of its length by chance, or because the thread had no core or slept
// unseen. Chance evens out over the team, so only what the whole team lacks is not on the CPU.
static void mix_pool(struct mixing *work, struct pool *pool, const struct weight *first,
                     const struct weight *end)
{
    const struct team *team = &work->teams.items[pool->team];
    uint64_t off_cpu_ns = excess(team->length_ns, team->sampled_ns);
    double lacking = (double)excess(pool->length_ns, pool->sampled_ns) / (double)pool->length_ns,
           off_cpu = lacking * ((double)off_cpu_ns / (double)MAX(team->lacked_ns, 1)),
           ready = off_cpu * MIN(1, (double)team->ready_ns / (double)MAX(off_cpu_ns, 1));
    ready = team->sampled_ns ? ready : 0;
    struct mix mix = {.needs_core = off_cpu - ready < 0.5};
    add_parts(work->graph, &mix, first, end, 1 - off_cpu);
    struct activity rest = {.track = team->track, .kind = WORK_READY};
    if (ready > 0)
        add_part(work->graph, &mix, places_activity(&work->feed->places, rest), ready);
    rest.kind = WORK_UNEXPLAINED;
    if (off_cpu > ready)
        add_part(work->graph, &mix, places_activity(&work->feed->places, rest), off_cpu - ready);
    pool->mix = (uint32_t)work->graph->mixes.count;
    VEC_PUSH(work->graph->mixes, mix);
}

static void mix_pools(struct mixing *work)
{
    VEC_EACH (pool, work->pools) {
        if (!pool->length_ns)
            continue;
        struct team *team = &work->teams.items[pool->team];
        team->lacked_ns += excess(pool->length_ns, pool->sampled_ns);
        if (!pool->sampled_ns && pool != &work->pools.items[team->whole])
            work->pools.items[team->whole].length_ns += pool->length_ns;
    }
    VEC_SORT(work->weights, weight_order);
    const struct weight *first = work->weights.items;
    for (uint32_t i = 1, next = 0; i < work->pools.count; i++) {
        struct pool *pool = &work->pools.items[i];
        uint32_t count = 0, whole = work->teams.items[pool->team].whole;
        while (next + count < work->weights.count && first[next + count].pool == i)
            count++;
        if (pool->length_ns && (pool->sampled_ns || i == whole))
            mix_pool(work, pool, count ? first + next : NULL, count ? first + next + count : NULL);
        else
            pool->mix = work->pools.items[whole].mix;
        next += count;
    }
    for (size_t i = 0; i < work->graph->spans.count; i++)
        if (work->pool_of_span[i])
            work->graph->spans.items[i].mix = work->pools.items[work->pool_of_span[i]].mix;
}

// The pools are the summed waits here, and the weights first those of mixes.
static void weigh_work_of_wakers(struct mixing *work)
{
    struct wait_graph *graph = work->graph;
    for (uint32_t i = 1; i < graph->tracks.count; i++) {
        VEC_EACH (sum, work->feed->tracks[i].sums) {
            uint32_t number = feed_summed_wait(work->feed, i, sum);
            if (!sum->waker || sum->end_ns <= graph->tracks.items[sum->waker].start_ns)
                continue;
            uint32_t end = graph->tracks.items[sum->waker].end_span;
            for (const struct span *span =
                     &graph->spans.items[graph_span_at(graph, sum->waker, sum->start_ns)];
                 span < &graph->spans.items[end] && span->start_ns < sum->end_ns; span++)
                if (span->mix)
                    add_weight(work, number, span->mix,
                               (double)excess(MIN(span[1].start_ns, sum->end_ns),
                                              MAX(span->start_ns, sum->start_ns)));
        }
    }
    weight_vec of_mixes = work->weights;
    work->weights = (weight_vec){0};
    map_free(&work->weights_by_key);
    VEC_EACH (weight, of_mixes) {
        const struct mix *mix = &graph->mixes.items[weight->activity];
        for (uint32_t i = mix->first; i < mix->first + MIN(mix->count, MOST_STAND_INS); i++)
            add_weight(work, weight->pool, graph->mix_parts.items[i].activity,
                       weight->ns * graph->mix_parts.items[i].share);
    }
    VEC_FREE(of_mixes);
    VEC_SORT(work->weights, weight_order);
}

// What the waker's work cannot have filled went on waking up.
static void mix_summed_waits(struct mixing *work)
{
    struct wait_graph *graph = work->graph;
    work->weights.count = 0;
    map_free(&work->weights_by_key);
    weigh_work_of_wakers(work);
    for (uint32_t i = 1, next = 0; i < graph->summed_waits.count; i++) {
        const struct summed_wait *sum = &graph->summed_waits.items[i];
        uint32_t count = 0;
        double worked_ns = 0;
        for (; next + count < work->weights.count && work->weights.items[next + count].pool == i;
             count++) {
            struct weight *weight = &work->weights.items[next + count];
            struct activity activity = graph->activities.items[weight->activity];
            activity.summed_wait = i;
            worked_ns += weight->ns;
            if (count < MOST_STAND_INS)
                weight->activity = places_activity(&work->feed->places, activity);
        }
        struct mix mix = {0};
        double share = MIN(1, worked_ns / (double)MAX(sum->ns, 1));
        if (count)
            add_parts(graph, &mix, &work->weights.items[next],
                      &work->weights.items[next + MIN(count, MOST_STAND_INS)], share);
        struct activity rest = {.track = sum->track,
                                .stack = sum->stack,
                                .summed_wait = i,
                                .kind = sum->waker ? WORK_TRANSFER : WORK_UNEXPLAINED,
                                .wait_kind = sum->kind};
        add_part(graph, &mix, places_activity(&work->feed->places, rest), 1 - share);
        graph->mixes.items[sum->mix] = mix;
        next += count;
    }
}

void feed_mix_spans(struct feed *feed, const number_vec *tags)
{
    struct wait_graph *graph = feed->graph;
    SCOPED_MEMORY uint32_t *pool_of_span = NEW_ARRAY(uint32_t, graph->spans.count);
    struct mixing work = {.feed = feed, .graph = graph, .tags = tags, .pool_of_span = pool_of_span};
    VEC_ADD(work.pools);
    for (uint32_t i = 1; i < graph->tracks.count; i++)
        if (track_has_spans(&graph->tracks.items[i]))
            pool_track(&work, i);
    mix_pools(&work);
    mix_summed_waits(&work);
    VEC_FREE(work.pools);
    VEC_FREE(work.teams);
    VEC_FREE(work.weights);
    map_free(&work.pools_by_key);
    map_free(&work.teams_by_key);
    map_free(&work.weights_by_key);
}
