#include "analysis/path/feed/places.h"

#include "analysis/summaries/attribution.h"

static void find_place(struct places *places, struct activity *activity)
{
    const struct wait_graph *graph = places->graph;
    const struct graph_track *track = &graph->tracks.items[activity->track];
    uint64_t key = hash_word(key_pair(activity->track - track->id, activity->stack) + 1) ^
                   activity->function,
             known = map_get(&places->by_stack, key);
    if (known) {
        const struct activity *other = &graph->activities.items[known];
        activity->user_function = other->user_function;
        activity->callee = other->callee;
        activity->file = other->file;
        activity->line = other->line;
        return;
    }
    struct user_place place = user_place_of_stack(graph->profile, track->part, activity->stack, 0);
    uint32_t function = track->part->functions[activity->function];
    if (function && !place.function)
        place = (struct user_place){.function = function,
                                    .file = graph->profile->functions.items[function].file,
                                    .line = graph->profile->functions.items[function].line};
    else if (function)
        place.callee = function;
    activity->user_function = place.function;
    activity->callee = place.callee;
    activity->file = place.file;
    activity->line = (uint32_t)place.line;
    map_put(&places->by_stack, key, graph->activities.count);
}

uint32_t places_activity(struct places *places, struct activity activity)
{
    uint64_t key = hash_word(key_pair(activity.track, activity.stack) + 1);
    key = hash_word(key ^ key_pair(activity.function, activity.summed_wait));
    key ^= key_pair(activity.kind, activity.wait_kind);
    uint64_t known = map_get(&places->activities, key);
    if (known)
        return (uint32_t)known;
    find_place(places, &activity);
    map_put(&places->activities, key, places->graph->activities.count);
    VEC_PUSH(places->graph->activities, activity);
    return (uint32_t)places->graph->activities.count - 1;
}

uint32_t places_pure_mix(struct places *places, uint32_t activity)
{
    struct wait_graph *graph = places->graph;
    uint32_t *mix = VEC_REACH(places->pure_mixes, activity);
    if (!*mix) {
        *mix = (uint32_t)graph->mixes.count;
        VEC_PUSH(graph->mixes, {.first = (uint32_t)graph->mix_parts.count, .count = 1});
        VEC_PUSH(graph->mix_parts, {.activity = activity, .share = 1});
    }
    return *mix;
}

void places_free(struct places *places)
{
    VEC_FREE(places->pure_mixes);
    map_free(&places->activities);
    map_free(&places->by_stack);
}
