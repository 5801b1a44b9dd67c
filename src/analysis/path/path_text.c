#include "analysis/path/path_text.h"

#include <inttypes.h>

#include "analysis/path/critical_path.h"

// A track with less of the run than this is not worth a mention.
#define NOTABLE_PERCENT 1
// From here on, the lack of cores hides what the program itself does wrong.
#define CROWDED_PERCENT 30

char *graph_track_name(const struct wait_graph *graph, uint32_t index)
{
    const struct graph_track *track = &graph->tracks.items[index];
    const struct track_item *process = graph->tracks.items[track->process].item;
    const char *name = catalog_text(track->part->catalog, track->item->name);
    SCOPED_BUFFER(text);
    if (process->ranks)
        buffer_print(&text, "rank %" PRIu64, process->rank);
    if (track->item->kind == TRACK_QUEUE)
        buffer_print(&text, "%s%s %s", text.count ? " " : "",
                     catalog_text(track->part->catalog, track->item->command), name);
    else if (!process->ranks || track->item->tid != track->item->pid)
        buffer_print(&text, "%s%s %" PRIu64, text.count ? " " : "", name, track->item->tid);
    return text_copy(buffer_text(&text));
}

static uint32_t mix_main_function(const struct wait_graph *graph, uint32_t index)
{
    const struct mix *mix = &graph->mixes.items[index];
    struct map shares = {0};
    uint32_t largest = 0;
    for (uint32_t i = mix->first; i < mix->first + mix->count; i++) {
        const struct mix_part *part = &graph->mix_parts.items[i];
        uint32_t function = graph->activities.items[part->activity].user_function;
        if (!function)
            continue;
        map_put(&shares, function, map_get(&shares, function) + 1 + (uint64_t)(part->share * 1e9));
        largest = map_get(&shares, function) > map_get(&shares, largest) ? function : largest;
    }
    map_free(&shares);
    return largest;
}

uint32_t span_main_function(const struct wait_graph *graph, const struct span *span, id_vec *known)
{
    if (!span->mix)
        return span_ns(span) ? SPAN_UNEXPLAINED : 0;
    if (span->wait) {
        const struct graph_wait *wait = &graph->waits.items[span->wait];
        const struct graph_track *track = &graph->tracks.items[wait->track];
        return track->item->kind == TRACK_QUEUE ? 0 : track->part->functions[wait->function];
    }
    uint32_t *function = VEC_REACH(*known, span->mix);
    if (!*function) {
        uint32_t largest = mix_main_function(graph, span->mix);
        *function = largest ? largest : SPAN_UNEXPLAINED;
    }
    return *function;
}

const char *span_function_name(const struct wait_graph *graph, uint32_t function)
{
    return function == SPAN_UNEXPLAINED ? "(unexplained)"
           : function                   ? graph->profile->functions.items[function].name
                                        : "(wake-up)";
}

// The user's function in which most of the unexplained time was spent, if that is most of it.
static const char *unexplained_place(const struct wait_graph *graph,
                                     const struct critical_path *path)
{
    const struct profile *profile = graph->profile;
    SCOPED_MEMORY double *ns = NEW_ARRAY(double, profile->functions.count);
    for (size_t i = 1; i < graph->activities.count; i++) {
        const struct activity *activity = &graph->activities.items[i];
        ns[activity->user_function] +=
            path->unexplained_wait_ns.items[i] +
            (activity_is_unexplained(graph, activity) ? path->activity_ns.items[i] : 0);
        if (activity->user_function &&
            2 * ns[activity->user_function] > (double)path->unexplained_ns)
            return profile->functions.items[activity->user_function].name;
    }
    return NULL;
}

static double ready_ns(const struct wait_graph *graph, const struct critical_path *path)
{
    double ns = 0;
    for (size_t i = 1; i < graph->activities.count; i++)
        ns += graph->activities.items[i].kind == WORK_READY ? path->activity_ns.items[i] : 0;
    return ns;
}

char *path_describe(const struct profile *profile)
{
    const struct wait_graph *graph = profile_graph(profile);
    if (!graph->has_order)
        return NULL;
    const struct critical_path *path = profile_path(profile);
    SCOPED_MEMORY uint64_t *path_ns = NEW_ARRAY(uint64_t, graph->tracks.count);
    VEC_EACH (segment, path->segments)
        path_ns[segment->track] += segment->to_ns - segment->from_ns;
    uint32_t longest = graph->last_track;
    size_t visited = 0, notable = 0;
    uint64_t least_ns = MAX(graph->length_ns / 100 * NOTABLE_PERCENT, 1);
    for (uint32_t i = 1; i < graph->tracks.count; i++) {
        longest = path_ns[i] > path_ns[longest] ? i : longest;
        visited += path_ns[i] > 0;
        notable += MAX(path_ns[i], graph->tracks.items[i].cpu_ns) >= least_ns;
    }
    double percent = 100 / (double)MAX(graph->length_ns, 1),
           ready_percent = percent * ready_ns(graph, path);
    bool is_crowded = ready_percent >= CROWDED_PERCENT;
    if (!longest || (notable < 2 && 2 * path_ns[longest] > graph->length_ns && !is_crowded))
        return NULL;
    SCOPED_BUFFER(text);
    SCOPED_MEMORY char *name = graph_track_name(graph, longest);
    if (visited > 1)
        buffer_print(&text, "It passes through %zu threads or queues; %.0f%% is on %s.", visited,
                     percent * (double)path_ns[longest], name);
    else
        buffer_print(&text, "It stays on %s.", name);
    const char *place = path->unexplained_ns >= least_ns ? unexplained_place(graph, path) : NULL;
    if (path->unexplained_ns >= least_ns)
        buffer_print(&text, " %.0f%% is unexplained%s%s.", percent * (double)path->unexplained_ns,
                     place ? ", mostly in " : "", place ? place : "");
    if (is_crowded)
        buffer_print(
            &text,
            " For %.0f%% of it a thread could have run, but other threads or jobs had the cores.",
            ready_percent);
    SCOPED_MEMORY char *stretches = coverage_text(stretches_coverage(&graph->stretches));
    if (stretches_coverage(&graph->stretches) < 1)
        buffer_print(&text, " It is worked out from %s.", stretches);
    return text_copy(buffer_text(&text));
}
