#include "export/timeline/lanes.h"

#include "export/timeline/names.h"

// A thread has a few counters, and a node has some for each core and interface.
#define COUNTERS_FOR_EACH_TRACK 16

static int heaviest_first(const void *left, const void *right)
{
    const struct lane *a = left, *b = right;
    return a->weight != b->weight ? ORDER_OF(b->weight, a->weight)
                                  : ORDER_OF(key_pair(a->part, a->id), key_pair(b->part, b->id));
}

static int place_order(const void *left, const void *right)
{
    const struct lane *a = left, *b = right;
    return ORDER_OF(key_pair(a->part, a->id), key_pair(b->part, b->id));
}

static size_t keep_heaviest(lane_vec *lanes, size_t most)
{
    size_t left_out = excess(lanes->count, most);
    if (left_out)
        VEC_SORT(*lanes, heaviest_first);
    lanes->count -= left_out;
    return left_out;
}

// A thread that still runs has no CPU time yet, and its length must do. Queues and the main
// threads of ranks come before all others.
static uint64_t track_weight(const struct timeline_part *part, uint32_t id)
{
    const struct track_item *track = track_at(part->catalog, id);
    if (track->kind == TRACK_QUEUE ||
        (track_at(part->catalog, track->parent)->ranks && track->tid == track->pid))
        return UINT64_MAX;
    return track->user_ns + track->system_ns +
           excess(part_track_end_ns(part, id), track->start_ns) / 100;
}

static void add_threads(struct lanes *lanes, const struct timeline_part *part,
                        const struct map *ranks, const struct filter *filter)
{
    bool has_heat_map = timeline_has_heat_map(part->timeline);
    size_t before = lanes->tracks.count;
    // Launchers and helpers are shown only on the nodes whose ranks are.
    for (int of_ranks = 1; of_ranks >= 0; of_ranks--) {
        for (uint32_t id = 1; id < track_count(part->catalog); id++) {
            const struct track_item *track = track_at(part->catalog, id),
                                    *process = track_at(part->catalog, track->parent);
            if (track->kind >= TRACK_THREAD && process->kind == TRACK_PROCESS &&
                (process->ranks > 0) == of_ranks && (!filter || filter->tracks[id]) &&
                (!has_heat_map ||
                 (of_ranks ? map_get(ranks, process->rank) > 0 : lanes->tracks.count > before)))
                VEC_PUSH(lanes->tracks,
                         {.part = part->index, .id = id, .weight = track_weight(part, id)});
        }
    }
}

static void add_owners(struct lanes *lanes, const struct timeline *timeline, struct map *shown)
{
    for (size_t i = 0, count = lanes->tracks.count; i < count; i++) {
        struct lane lane = lanes->tracks.items[i];
        const struct catalog *catalog = timeline->parts[lane.part].catalog;
        map_put(shown, key_pair(lane.part, lane.id), 1);
        while ((lane.id = (uint32_t)track_at(catalog, lane.id)->parent) &&
               !map_get(shown, key_pair(lane.part, lane.id))) {
            map_put(shown, key_pair(lane.part, lane.id), 1);
            VEC_PUSH(lanes->tracks, lane);
        }
    }
}

// The user's own come first, then those of devices and processes, and those of threads last.
static void add_counters(struct lanes *lanes, const struct timeline_part *part,
                         const struct map *shown)
{
    for (uint32_t id = 1; id < counter_count(part->catalog); id++) {
        const struct counter_item *counter = counter_at(part->catalog, id);
        uint64_t kind = track_at(part->catalog, counter->track)->kind;
        bool is_of_device = text_after(catalog_text(part->catalog, counter->name), "gpu");
        if (map_get(shown, key_pair(part->index, counter->track)))
            VEC_PUSH(lanes->counters, {.part = part->index,
                                       .id = id,
                                       .weight = !counter->unit          ? 4
                                                 : is_of_device          ? 3
                                                 : kind == TRACK_PROCESS ? 2
                                                                         : kind == TRACK_SYSTEM});
    }
}

void lanes_choose(struct lanes *lanes, const struct timeline *timeline, const id_vec *ranks,
                  const struct filter *filters, size_t most_tracks, size_t most_counters)
{
    *lanes = (struct lanes){0};
    SCOPED(map_free) struct map wanted = {0}, shown = {0};
    VEC_EACH (rank, *ranks)
        map_put(&wanted, *rank, 1);
    for (size_t i = 0; i < timeline->run.count; i++)
        add_threads(lanes, &timeline->parts[i], &wanted, filters ? &filters[i] : NULL);
    lanes->tracks_left_out = keep_heaviest(&lanes->tracks, most_tracks);
    add_owners(lanes, timeline, &shown);
    VEC_SORT(lanes->tracks, place_order);
    for (size_t i = 0; i < lanes->tracks.count; i++)
        if (!i || lanes->tracks.items[i].part != lanes->tracks.items[i - 1].part)
            add_counters(lanes, &timeline->parts[lanes->tracks.items[i].part], &shown);
    lanes->counters_left_out = keep_heaviest(&lanes->counters, most_counters);
    VEC_SORT(lanes->counters, place_order);
}

static void write_track(const struct timeline_part *part, uint32_t id, struct json_writer *json)
{
    static const char *const kinds[] = {[TRACK_SYSTEM] = "node",
                                        [TRACK_PROCESS] = "process",
                                        [TRACK_THREAD] = "thread",
                                        [TRACK_QUEUE] = "queue"};
    const struct catalog *catalog = part->catalog;
    const struct track_item *track = track_at(catalog, id);
    struct part_clock clock = part_clock_near(part, 0);
    json_begin_object(json, NULL);
    json_put_number(json, "capture", part->index);
    json_put_number(json, "id", id);
    json_put_number(json, "parent", track->parent);
    json_put_text(json, "kind", kinds[track->kind % COUNT_OF(kinds)]);
    json_put_name(json, "name",
                  track->kind == TRACK_SYSTEM ? fact_text(catalog, FACT_HOST)
                                              : catalog_text(catalog, track->name));
    if (track->command)
        json_put_name(json, "command", catalog_text(catalog, track->command));
    if (track->kind == TRACK_PROCESS && track->ranks)
        json_put_number(json, "rank", track->rank);
    json_put_number(json, "number", track->kind == TRACK_THREAD ? track->tid : track->pid);
    json_put_number(json, "start", to_timeline(clock, track->start_ns));
    json_put_number(json, "end", to_timeline(clock, part_track_end_ns(part, id)));
    json_put_number(json, "cpu", track->user_ns + track->system_ns);
    json_end_object(json);
}

void lanes_write(const struct lanes *lanes, const struct timeline *timeline,
                 struct json_writer *json)
{
    json_put_number(json, "length", timeline->length_ns);
    json_put_number(json, "ranks", timeline->ranks.count);
    json_put_flag(json, "hasHeatMap", timeline_has_heat_map(timeline));
    json_put_number(json, "tracksLeftOut", lanes->tracks_left_out);
    json_put_number(json, "countersLeftOut", lanes->counters_left_out);
    json_begin_array(json, "tracks");
    VEC_EACH (lane, lanes->tracks)
        write_track(&timeline->parts[lane->part], lane->id, json);
    json_end_array(json);
    json_begin_array(json, "counters");
    VEC_EACH (lane, lanes->counters) {
        const struct catalog *catalog = timeline->parts[lane->part].catalog;
        const struct counter_item *counter = counter_at(catalog, lane->id);
        json_begin_object(json, NULL);
        json_put_number(json, "capture", lane->part);
        json_put_number(json, "id", lane->id);
        json_put_number(json, "track", counter->track);
        json_put_name(json, "name", catalog_text(catalog, counter->name));
        json_put_name(json, "unit", catalog_text(catalog, counter->unit));
        json_end_object(json);
    }
    json_end_array(json);
}

void lanes_free(struct lanes *lanes)
{
    VEC_FREE(lanes->tracks);
    VEC_FREE(lanes->counters);
}

void timeline_write_lanes(struct timeline *timeline, const id_vec *ranks, size_t most,
                          struct json_writer *json)
{
    SCOPED(lanes_free) struct lanes lanes;
    lanes_choose(&lanes, timeline, ranks, NULL, most, most * COUNTERS_FOR_EACH_TRACK);
    json_begin_object(json, NULL);
    lanes_write(&lanes, timeline, json);
    json_end_object(json);
}
