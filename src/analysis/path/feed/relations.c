#include "analysis/path/feed/relations.h"

#include "analysis/summaries/attribution.h"

static int edge_order(const void *left, const void *right)
{
    const struct edge *a = left, *b = right;
    return a->ns != b->ns ? ORDER_OF(a->ns, b->ns) : ORDER_OF(a->other, b->other);
}

struct relations *relations_find(const struct feed *feed)
{
    struct relations *relations = NEW_ARRAY(struct relations, feed->graph->tracks.count);
    for (uint32_t i = 1; i < feed->graph->tracks.count; i++)
        VEC_EACH (interval, feed->tracks[i].intervals)
            relations[i].quiet_ns += is_quiet(interval) ? length_ns(interval) : 0;
    for (uint32_t i = 1; i < feed->graph->tracks.count; i++) {
        const struct graph_track *track = &feed->graph->tracks.items[i];
        VEC_EACH (wait, feed->tracks[i].intervals) {
            if (wait->role == INTERVAL_BLOCKED || !wait->waker || is_lock(wait))
                continue;
            relations[wait->waker].is_joined |= wait->kind == WAIT_JOIN || wait->kind == WAIT_CHILD;
            relations[wait->waker].awaited_ns += interval_release_ns(wait) - wait->start_ns;
            relations[wait->waker].awaited_count += is_real_wait(wait);
            if (relations[wait->waker].quiet_ns)
                VEC_PUSH(relations[wait->waker].releases, {.ns = wait->waker_ns, .other = i});
        }
        uint32_t creator = feed->tracks[i].creator;
        if (!creator)
            continue;
        VEC_PUSH(relations[creator].releases, {.ns = feed->tracks[i].created_ns, .other = i});
        VEC_PUSH(
            relations[track_is_main(track) ? feed->graph->tracks.items[creator].process : creator]
                .ends,
            {.ns = track->end_ns, .other = i});
    }
    for (uint32_t i = 1; i < feed->graph->tracks.count; i++) {
        VEC_SORT(relations[i].releases, edge_order);
        VEC_SORT(relations[i].ends, edge_order);
    }
    return relations;
}

void relations_free(struct relations *relations, const struct feed *feed)
{
    for (size_t i = 0; i < feed->graph->tracks.count; i++) {
        VEC_FREE(relations[i].releases);
        VEC_FREE(relations[i].ends);
    }
    free(relations);
}

static void add_to(struct map *sums, uint64_t key, uint64_t ns)
{
    map_put(sums, key, map_get(sums, key) + ns + 1);
}

uint32_t hottest_function(const struct feed *feed, struct relations *relations, uint32_t track)
{
    uint32_t *hottest = &relations[track].hottest;
    const struct profile_part *part = feed->graph->tracks.items[track].part;
    if (*hottest || !part_is_sampled(part))
        return *hottest;
    struct map stacks = {0}, functions = {0};
    VEC_EACH (sample, feed->tracks[track].samples)
        add_to(&stacks, sample->stack, (uint64_t)sample->cpu_ns << feed->level);
    VEC_EACH (interval, feed->tracks[track].intervals)
        if (interval->role == INTERVAL_BLOCKED)
            add_to(&stacks, interval->stack, length_ns(interval));
    for (size_t i = 0; i < stacks.capacity; i++) {
        if (!stacks.entries[i].value)
            continue;
        uint32_t function =
            user_function_of_site(feed->graph->profile, part, stacks.entries[i].key);
        add_to(&functions, function, stacks.entries[i].value);
        *hottest =
            map_get(&functions, function) > map_get(&functions, *hottest) ? function : *hottest;
    }
    map_free(&stacks);
    map_free(&functions);
    return *hottest;
}

void feed_find_idle(struct feed *feed)
{
    struct relations *relations = relations_find(feed);
    choose_last_track(feed);
    replace_idle_time(feed, relations);
    mark_background_tracks(feed, relations);
    relations_free(relations, feed);
}
