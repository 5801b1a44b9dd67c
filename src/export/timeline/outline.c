// The rows that span all lanes: the critical path and the steps.
#include "analysis/path/critical_path.h"
#include "analysis/path/path_text.h"
#include "analysis/steps/steps.h"
#include "export/html/run_facts.h"
#include "export/timeline/names.h"
#include "export/timeline/timeline.h"

// The path stays on one track, in one function.
struct path_piece {
    uint64_t start_ns, end_ns;
    uint32_t track, function; // of the graph and the profile
};

struct path_cutter {
    const struct wait_graph *graph;
    uint64_t origin_ns;
    struct path_piece next;
    VEC(struct path_piece) pieces;
    id_vec functions; // for span_main_function
};

static void add_piece(void *context, uint64_t start_ns, uint64_t end_ns)
{
    struct path_cutter *cutter = context;
    struct path_piece piece = cutter->next,
                      *last = cutter->pieces.count ? &VEC_LAST(cutter->pieces) : NULL;
    piece.start_ns = excess(start_ns, cutter->origin_ns);
    piece.end_ns = excess(end_ns, cutter->origin_ns);
    if (last && last->track == piece.track && last->end_ns == piece.start_ns &&
        (last->function == piece.function || !last->function || !piece.function)) {
        last->end_ns = piece.end_ns;
        last->function = MAX(last->function, piece.function);
    } else if (piece.start_ns < piece.end_ns) {
        VEC_PUSH(cutter->pieces, piece);
    }
}

static void cut_segment(struct path_cutter *cutter, const struct path_segment *segment)
{
    const struct wait_graph *graph = cutter->graph;
    for (uint32_t i = graph_span_at(graph, segment->track, segment->from_ns);
         i < graph->tracks.items[segment->track].end_span &&
         graph->spans.items[i].start_ns < segment->to_ns;
         i++) {
        const struct span *span = &graph->spans.items[i];
        cutter->next =
            (struct path_piece){.track = segment->track,
                                .function = span_main_function(graph, span, &cutter->functions)};
        stretches_each_part(&graph->stretches, MAX(span->start_ns, segment->from_ns),
                            MIN(span[1].start_ns, segment->to_ns), add_piece, cutter);
    }
}

// The pieces that lie within `grain_ns` become one, which is named after the longest.
static void thin_pieces(struct path_cutter *cutter, uint64_t grain_ns)
{
    size_t kept = 0;
    uint64_t longest_ns = 0;
    VEC_EACH (piece, cutter->pieces) {
        struct path_piece *last = kept ? &cutter->pieces.items[kept - 1] : NULL;
        uint64_t ns = piece->end_ns - piece->start_ns;
        if (!last || piece->end_ns - last->start_ns > grain_ns) {
            cutter->pieces.items[kept++] = *piece;
            longest_ns = ns;
            continue;
        }
        last->end_ns = piece->end_ns;
        if (ns > longest_ns) {
            longest_ns = ns;
            last->track = piece->track;
            last->function = piece->function;
        }
    }
    cutter->pieces.count = kept;
}

static void write_places(const struct wait_graph *graph, const number_vec *places,
                         struct json_writer *json)
{
    const struct profile *profile = graph->profile;
    json_begin_array(json, "places");
    VEC_EACH (place, *places) {
        const struct graph_track *track = &graph->tracks.items[*place >> 32];
        const struct track_item *process = graph->tracks.items[track->process].item;
        uint32_t function = (uint32_t)*place;
        SCOPED_MEMORY char *who = graph_track_name(graph, (uint32_t)(*place >> 32));
        json_begin_object(json, NULL);
        json_put_number(json, "capture", (uint64_t)(track->part - profile->parts.items));
        json_put_number(json, "track", track->id);
        if (process->ranks)
            json_put_number(json, "rank", process->rank);
        json_put_name(json, "who", who);
        json_put_name(json, "function", span_function_name(graph, function));
        json_end_object(json);
    }
    json_end_array(json);
}

static void write_path(const struct profile *profile, size_t most, struct json_writer *json)
{
    SCOPED_MEMORY char *description = path_describe(profile);
    const struct wait_graph *graph = description ? profile_graph(profile) : NULL;
    if (!graph || !graph->has_order)
        return;
    struct path_cutter cutter = {.graph = graph, .origin_ns = run_origin_ns(&profile->run)};
    VEC_EACH (segment, profile_path(profile)->segments)
        if (segment->track)
            cut_segment(&cutter, segment);
    if (cutter.pieces.count > most)
        thin_pieces(&cutter,
                    2 * (VEC_LAST(cutter.pieces).end_ns - cutter.pieces.items->start_ns) / most);
    SCOPED(map_free) struct map numbers = {0};
    number_vec places = {0};
    uint64_t previous_ns = 0;
    json_begin_object(json, "path");
    json_put_text(json, "description", description);
    json_begin_array(json, "boxes");
    VEC_EACH (piece, cutter.pieces) {
        uint64_t place = key_pair(piece->track, piece->function);
        if (!map_get(&numbers, place)) {
            VEC_PUSH(places, place);
            map_put(&numbers, place, places.count);
        }
        json_put_signed(json, NULL, (int64_t)(piece->start_ns - previous_ns));
        json_put_number(json, NULL, piece->end_ns - piece->start_ns);
        json_put_number(json, NULL, map_get(&numbers, place) - 1);
        json_put_number(json, NULL, 1);
        previous_ns = piece->start_ns;
    }
    json_end_array(json);
    write_places(graph, &places, json);
    json_end_object(json);
    VEC_FREE(places);
    VEC_FREE(cutter.pieces);
    VEC_FREE(cutter.functions);
}

// A box's name is twice the number of its first step, plus 1 if it has a slow one.
static void write_steps(const struct profile *profile, size_t most, struct json_writer *json)
{
    const struct step_series *series = &profile_steps(profile)->series;
    if (!series->items.count)
        return;
    uint64_t origin_ns = run_origin_ns(&profile->run), previous_ns = 0;
    size_t each = (series->items.count + most - 1) / most;
    json_begin_object(json, "steps");
    json_put_name(json, "name", profile->functions.items[series->function].name);
    json_begin_array(json, "boxes");
    for (size_t first = 0; first < series->items.count; first += each) {
        size_t end = MIN(first + each, series->items.count);
        bool is_slow = false;
        for (size_t i = first; i < end; i++)
            is_slow |= step_is_slow(series, &series->items.items[i]);
        uint64_t start_ns = excess(series->items.items[first].start_ns, origin_ns);
        json_put_signed(json, NULL, (int64_t)(start_ns - previous_ns));
        json_put_number(json, NULL,
                        excess(series->items.items[end - 1].end_ns, origin_ns + start_ns));
        json_put_number(json, NULL, 2 * series->items.items[first].number + is_slow);
        json_put_number(json, NULL, (end - first) * series->per_item);
        previous_ns = start_ns;
    }
    json_end_array(json);
    json_end_object(json);
}

void timeline_write_outline(const struct profile *profile, size_t most, struct json_writer *json)
{
    write_path(profile, most, json);
    write_steps(profile, most, json);
}
