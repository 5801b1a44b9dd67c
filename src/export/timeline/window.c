// Answers for a window with tiles: first one from summaries if the events will not do at once, and
// then, answer by answer, those from events, which the page lays over it.
#include "export/timeline/window.h"

#include "export/timeline/names.h"
#include "export/timeline/seek.h"

// A window with more events than this has over a hundred epochs, whose summaries fill it well.
#define MOST_REFINED_EVENTS ((uint64_t)128000000)
// Hatching needs so many.
#define LEAST_GAP_COLUMNS 12

struct window_survey window_survey(struct timeline_part *part, struct window window)
{
    struct part_clock clock = part_clock_near(part, window.from_ns);
    uint64_t to_ns = MIN(to_capture(clock, window.to_ns), part->capture->end_ns);
    struct window_survey survey = {0};
    for (const struct segment *segment = part_segment_at(part, to_capture(clock, window.from_ns));
         segment->start_ns < to_ns; segment++) {
        survey.segments++;
        survey.events += segment->has_detail ? segment->events : 0;
        survey.has_gaps |= !segment->has_detail;
        if (segment->end_ns == UINT64_MAX)
            break;
    }
    return survey;
}

// Skips gaps, and the stretches between them that are too narrow to see.
static uint64_t next_detail_ns(const struct tile *tile, uint64_t from_ns)
{
    const struct segment *segment = part_segment_at(tile->part, to_capture(tile->clock, from_ns));
    for (; from_ns < tile->to_ns; segment++) {
        uint64_t end_ns = to_timeline(tile->clock, segment->end_ns);
        if (!segment->has_detail)
            from_ns = MAX(from_ns, end_ns);
        else if (end_ns >= MIN(from_ns + tile->grain_ns, tile->to_ns))
            return from_ns;
        if (segment->end_ns == UINT64_MAX)
            break;
    }
    return tile->to_ns;
}

uint64_t window_read(struct timeline_part *part, const struct window_question *question,
                     uint64_t from_ns, struct tile_sink sink)
{
    for (bool goes_on = true; goes_on && from_ns < question->window.to_ns;) {
        SCOPED(tile_free) struct tile tile;
        tile_init(&tile, part, question, sink.wants_boxes);
        tile.from_ns = next_detail_ns(&tile, from_ns);
        if (tile.from_ns < tile.to_ns)
            tile_fill_from_events(&tile);
        if (tile.from_ns < tile.to_ns)
            sink.take(sink.context, &tile);
        // Each tile has its columns to clear and to write, however few its events.
        part->timeline->work += (uint64_t)question->window.columns * (tile.lanes.count + 1);
        goes_on = part->timeline->work < ANSWER_WORK;
        from_ns = tile.to_ns;
    }
    return from_ns;
}

bool window_summarize(struct timeline_part *part, const struct window_question *question,
                      struct tile_sink sink)
{
    SCOPED(tile_free) struct tile tile;
    tile_init(&tile, part, question, sink.wants_boxes);
    if (!tile_fill_from_summaries(&tile))
        return false;
    sink.take(sink.context, &tile);
    return true;
}

// A stretch of detail gets at least one column, so that it can be found, unless it follows another
// too closely for the gap between them to be recognized.
static void write_gaps(struct timeline_part *part, enum detail_kind kind, const char *key,
                       struct window window, struct json_writer *json)
{
    struct part_clock clock = part_clock_near(part, window.from_ns);
    const stretch_vec *gaps = part_gaps(part, kind);
    uint64_t column_ns = (window.to_ns - window.from_ns) / window.columns;
    stretch_vec shown = {0};
    for (size_t i = VEC_RANK(*gaps, end_ns, to_capture(clock, window.from_ns)); i < gaps->count;
         i++) {
        struct stretch gap = {.start_ns = to_timeline(clock, gaps->items[i].start_ns),
                              .end_ns =
                                  MIN(to_timeline(clock, gaps->items[i].end_ns), window.to_ns)},
                       *last = shown.count ? &VEC_LAST(shown) : NULL;
        if (gap.start_ns >= window.to_ns)
            break;
        if (last && gap.start_ns < last->start_ns + LEAST_GAP_COLUMNS * column_ns) {
            last->end_ns = gap.end_ns;
            continue;
        }
        if (last)
            last->end_ns = MIN(last->end_ns, gap.start_ns - column_ns);
        VEC_PUSH(shown, gap);
    }
    json_begin_array(json, key);
    VEC_EACH (gap, shown) {
        json_put_number(json, NULL, gap->start_ns);
        json_put_number(json, NULL, gap->end_ns);
    }
    json_end_array(json);
    VEC_FREE(shown);
}

struct tile_writer {
    struct name_table names;
    struct json_writer *json;
};

static void write_tile(void *context, struct tile *tile)
{
    struct tile_writer *writer = context;
    tile_write(tile, &writer->names, writer->json);
}

void window_write(struct timeline_part *part, const struct window_question *question,
                  uint64_t most_events, bool reads_all, struct json_writer *json)
{
    struct tile_writer writer = {.json = json};
    struct tile_sink sink = {.take = write_tile, .context = &writer, .wants_boxes = true};
    struct window window = question->window;
    struct window_survey survey = window_survey(part, window);
    uint64_t until_ns = question->resumes ? question->resume_ns : window.from_ns;
    json_begin_array(json, "tiles");
    bool is_summarized = !question->resumes &&
                         (survey.has_gaps || survey.events > MIN(most_events, ANSWER_WORK)) &&
                         window_summarize(part, question, sink);
    if (is_summarized && survey.events > most_events)
        until_ns = window.to_ns;
    else if (!is_summarized || survey.events <= ANSWER_WORK)
        until_ns = window_read(part, question, until_ns, sink);
    while (reads_all && until_ns < window.to_ns) {
        part->timeline->work = 0;
        until_ns = window_read(part, question, until_ns, sink);
    }
    json_end_array(json);
    json_put_number(json, "until", until_ns);
    write_gaps(part, DETAIL_NONE, "gaps", window, json);
    write_gaps(part, DETAIL_WITHOUT_MPI, "mpiGaps", window, json);
    name_table_write(&writer.names, part->catalog, json);
    name_table_free(&writer.names);
}

void timeline_write_window(struct timeline *timeline, const struct window_question *question,
                           struct json_writer *json)
{
    timeline->work = 0;
    json_begin_object(json, NULL);
    window_write(&timeline->parts[question->capture], question, MOST_REFINED_EVENTS, false, json);
    json_end_object(json);
}
