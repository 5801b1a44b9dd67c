#include "server/timeline_routes.h"

#include <inttypes.h>

#include "export/timeline/timeline.h"

// JavaScript counts nanoseconds exactly up to here, which is 104 days.
#define MOST_NS (UINT64_C(1) << 53)
#define DEFAULT_THREADS 256
#define MOST_THREADS 16384
// A few megabytes.
#define MOST_OUTLINE_BOXES 100000

static void *open_timeline(const struct run *run)
{
    return timeline_open(run);
}

static void close_timeline(void *timeline)
{
    timeline_close(timeline);
}

static struct timeline *timeline_of(const struct request *request)
{
    return request_kept(request, open_timeline, close_timeline);
}

static struct error *need_number(const struct request *request, const char *name, uint64_t least,
                                 uint64_t most, uint64_t *value)
{
    *value = 0;
    if (!request_parameter(request, name))
        return error_usage("%s is missing", name);
    TRY(request_number(request, name, most, value));
    return *value < least ? error_usage("%s must be at least %" PRIu64, name, least) : NULL;
}

static struct error *need_id(const struct request *request, const char *name, uint64_t least,
                             uint64_t count, uint32_t *id)
{
    uint64_t value;
    struct error *error = need_number(request, name, least, count - 1, &value);
    *id = (uint32_t)value;
    return error;
}

static void id_vec_free(id_vec *ids)
{
    VEC_FREE(*ids);
}

// Numbers from `least` up to below `count`, each once, with commas between them.
static struct error *read_ids(const struct request *request, const char *name, uint64_t least,
                              uint64_t count, id_vec *ids)
{
    const char *list = request_parameter(request, name);
    SCOPED(map_free) struct map seen = {0};
    for (const char *at = list; at && *at;) {
        char *end = NULL;
        uint64_t id = *at >= '0' && *at <= '9' ? strtoull(at, &end, 10) : count;
        if (id < least || id >= count || map_get(&seen, id) || (*end && (*end != ',' || !end[1])))
            return error_usage("%s: '%s' is not a list of different numbers from %" PRIu64
                               " to %" PRIu64,
                               name, list, least, count - 1);
        if (ids->count == TIMELINE_MOST_LANES)
            return error_usage("%s: more than %d are asked for", name, TIMELINE_MOST_LANES);
        map_put(&seen, id, 1);
        VEC_PUSH(*ids, (uint32_t)id);
        at = end + (*end == ',');
    }
    return NULL;
}

static struct error *read_window(const struct request *request, struct window *window)
{
    TRY(need_number(request, "from", 0, MOST_NS, &window->from_ns));
    TRY(need_number(request, "to", window->from_ns + 1, MOST_NS, &window->to_ns));
    return need_id(request, "columns", 1, WINDOW_MOST_COLUMNS + 1, &window->columns);
}

static struct error *check_has_lane(const struct catalog *catalog, uint32_t track)
{
    return track_at(catalog, track)->kind >= TRACK_THREAD
               ? NULL
               : error_usage("track %u is neither a thread nor a queue", track);
}

struct error *answer_timeline_lanes(const struct request *request)
{
    SCOPED(id_vec_free) id_vec ranks = {0};
    uint64_t most = DEFAULT_THREADS;
    TRY(read_ids(request, "ranks", 0, UINT32_MAX, &ranks));
    TRY(request_number(request, "most", MOST_THREADS, &most));
    timeline_write_lanes(timeline_of(request), &ranks, most,
                         &(struct json_writer){.out = request->out});
    return NULL;
}

static void question_free(struct window_question *question)
{
    VEC_FREE(question->tracks);
    VEC_FREE(question->counters);
}

struct error *answer_timeline_window(const struct request *request)
{
    SCOPED(question_free) struct window_question question = {0};
    TRY(read_window(request, &question.window));
    TRY(need_id(request, "capture", 0, request->run->count, &question.capture));
    const struct catalog *catalog = &request->run->items[question.capture].catalog;
    TRY(read_ids(request, "tracks", 1, track_count(catalog), &question.tracks));
    TRY(read_ids(request, "counters", 1, counter_count(catalog), &question.counters));
    VEC_EACH (track, question.tracks)
        TRY(check_has_lane(catalog, *track));
    if ((question.resumes = request_parameter(request, "resume")))
        TRY(need_number(request, "resume", question.window.from_ns, question.window.to_ns,
                        &question.resume_ns));
    timeline_write_window(timeline_of(request), &question,
                          &(struct json_writer){.out = request->out});
    return NULL;
}

struct error *answer_timeline_heat_map(const struct request *request)
{
    struct window window;
    uint32_t rows;
    TRY(read_window(request, &window));
    TRY(need_id(request, "rows", 1, HEAT_MAP_MOST_ROWS + 1, &rows));
    timeline_write_heat_map(timeline_of(request), window, rows,
                            &(struct json_writer){.out = request->out});
    return NULL;
}

struct error *answer_timeline_slice(const struct request *request)
{
    struct slice_question question;
    uint32_t row;
    TRY(need_id(request, "capture", 0, request->run->count, &question.capture));
    const struct catalog *catalog = &request->run->items[question.capture].catalog;
    TRY(need_id(request, "track", 1, track_count(catalog), &question.track));
    TRY(check_has_lane(catalog, question.track));
    TRY(need_id(request, "row", 0, ROW_KINDS, &row));
    TRY(need_id(request, "name", 0, UINT32_MAX, &question.name));
    TRY(need_id(request, "depth", 0, UINT16_MAX, &question.depth));
    TRY(need_number(request, "from", 0, MOST_NS, &question.from_ns));
    TRY(need_number(request, "to", question.from_ns, MOST_NS, &question.to_ns));
    question.row = row;
    timeline_write_slice(timeline_of(request), &question,
                         &(struct json_writer){.out = request->out});
    return NULL;
}

struct error *answer_timeline_stack(const struct request *request)
{
    uint32_t capture, stack;
    TRY(need_id(request, "capture", 0, request->run->count, &capture));
    const struct catalog *catalog = &request->run->items[capture].catalog;
    TRY(need_id(request, "stack", 0, stack_count(catalog), &stack));
    timeline_write_stack(catalog, stack, &(struct json_writer){.out = request->out});
    return NULL;
}

struct error *answer_timeline_outline(const struct request *request)
{
    SCOPED(profile_free) struct profile profile;
    TRY(profile_load(&profile, request->run, request->settings));
    struct json_writer json = {.out = request->out};
    json_begin_object(&json, NULL);
    timeline_write_outline(&profile, MOST_OUTLINE_BOXES, &json);
    json_end_object(&json);
    return NULL;
}
