// The timeline of a page that has no server: the answers for the whole run, made small.
#include "export/timeline/heat_map.h"
#include "export/timeline/lanes.h"
#include "export/timeline/window.h"

// These keep it to a few hundred kilobytes.
#define COLUMNS 400u
#define MOST_TRACKS 48
#define MOST_COUNTERS 40
#define MOST_OUTLINE_BOXES 500
#define HEAT_MAP_COLUMNS 200
#define HEAT_MAP_ROWS 64
#define MOST_DETAILED_TRACKS 8 // more get fewer columns
#define LEAST_COLUMNS 100u
// The page is written when the program ends, so beyond this it makes do with summaries, and with
// the heat map of those nodes that about two seconds suffice for.
#define MOST_READ_EVENTS ((uint64_t)8000000)
#define MOST_HEAT_MAP_ANSWERS 50

// The odd ranks get lanes, and the first to compare them with.
static void write_heat_map(struct timeline *timeline, struct window window, id_vec *ranks,
                           struct json_writer *json)
{
    window.columns = HEAT_MAP_COLUMNS;
    for (size_t i = 0; i < MOST_HEAT_MAP_ANSWERS && !heat_map_fill(timeline, window); i++)
        continue;
    json_begin_object(json, "heatMap");
    heat_map_write(timeline, HEAT_MAP_ROWS, json);
    json_end_object(json);
    heat_map_odd_ranks(timeline, ranks);
    VEC_PUSH(*ranks, 0);
    VEC_PUSH(*ranks, 1);
    VEC_EACH (rank, *ranks)
        *rank = (uint32_t)timeline->ranks.items[*rank].rank;
}

static void write_windows(struct timeline *timeline, const struct lanes *lanes,
                          struct window window, struct json_writer *json)
{
    uint64_t nodes = 0;
    VEC_EACH (lane, lanes->tracks)
        nodes += !track_at(timeline->parts[lane->part].catalog, lane->id)->parent;
    json_begin_array(json, "windows");
    for (uint32_t i = 0; i < timeline->run.count; i++) {
        struct timeline_part *part = &timeline->parts[i];
        struct window_question question = {.window = window};
        VEC_EACH (lane, lanes->tracks)
            if (lane->part == i && track_at(part->catalog, lane->id)->kind >= TRACK_THREAD)
                VEC_PUSH(question.tracks, lane->id);
        VEC_EACH (lane, lanes->counters)
            if (lane->part == i)
                VEC_PUSH(question.counters, lane->id);
        if (question.tracks.count) {
            json_break_line(json);
            json_begin_object(json, NULL);
            json_put_number(json, "capture", i);
            timeline->work = 0;
            window_write(part, &question, MOST_READ_EVENTS / MAX(nodes, 1), true, json);
            json_end_object(json);
        }
        VEC_FREE(question.tracks);
        VEC_FREE(question.counters);
    }
    json_end_array(json);
}

static struct window window_of(const struct timeline *timeline, const struct settings *settings)
{
    uint64_t to_ns = settings->to ? MIN(settings->to, timeline->length_ns) : timeline->length_ns;
    return (struct window){.from_ns = MIN(settings->from, to_ns - 1), .to_ns = to_ns};
}

void timeline_write_coarse(const struct profile *profile, struct json_writer *json)
{
    struct timeline *timeline = timeline_open(&profile->run);
    struct window window = window_of(timeline, profile->settings);
    id_vec ranks = {0};
    json_break_line(json);
    json_begin_object(json, "timeline");
    if (timeline_has_heat_map(timeline))
        write_heat_map(timeline, window, &ranks, json);
    SCOPED(lanes_free) struct lanes lanes;
    lanes_choose(&lanes, timeline, &ranks, profile->filters, MOST_TRACKS, MOST_COUNTERS);
    uint32_t threads = 1;
    VEC_EACH (lane, lanes.tracks)
        threads += track_at(timeline->parts[lane->part].catalog, lane->id)->kind >= TRACK_THREAD;
    window.columns = MIN(COLUMNS, MAX(COLUMNS * MOST_DETAILED_TRACKS / threads, LEAST_COLUMNS));
    json_put_number(json, "from", window.from_ns);
    json_put_number(json, "to", window.to_ns);
    json_put_number(json, "columns", window.columns);
    json_begin_object(json, "lanes");
    lanes_write(&lanes, timeline, json);
    json_end_object(json);
    write_windows(timeline, &lanes, window, json);
    json_begin_object(json, "outline");
    timeline_write_outline(profile, MOST_OUTLINE_BOXES, json);
    json_end_object(json);
    json_end_object(json);
    VEC_FREE(ranks);
    timeline_close(timeline);
}
