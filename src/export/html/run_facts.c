#include "export/html/run_facts.h"

#include <inttypes.h>

#include "analysis/views/views.h"
#include "export/html/page.h"

// The lists only suggest; the tables have all, and any number can be typed.
#define MOST_LISTED 200

uint64_t run_origin_ns(const struct run *run)
{
    uint64_t ns = UINT64_MAX;
    VEC_EACH (capture, *run)
        ns = MIN(ns, capture_run_ns(capture, capture->start_ns));
    return ns;
}

struct time_range profile_time_range(const struct profile *profile)
{
    uint64_t origin_ns = UINT64_MAX;
    struct time_range range = {.from_ns = UINT64_MAX};
    VEC_EACH (part, profile->parts) {
        uint64_t shift_ns = part->capture->calendar_shift_ns;
        origin_ns = MIN(origin_ns, part->capture->start_ns + shift_ns);
        range.from_ns = MIN(range.from_ns, part->filter->from_ns + shift_ns);
        range.to_ns = MAX(range.to_ns, MIN(part->filter->to_ns, part->capture->end_ns) + shift_ns);
    }
    return (struct time_range){.from_ns = excess(range.from_ns, origin_ns),
                               .to_ns = excess(range.to_ns, origin_ns)};
}

number_vec run_ranks(const struct run *run)
{
    number_vec ranks = {0};
    VEC_EACH (capture, *run)
        for (uint32_t id = 1; id < track_count(&capture->catalog); id++)
            if (track_at(&capture->catalog, id)->ranks)
                VEC_PUSH(ranks, track_at(&capture->catalog, id)->rank);
    VEC_SORT(ranks, number_order);
    size_t kept = 0;
    VEC_EACH (rank, ranks)
        if (!kept || ranks.items[kept - 1] != *rank)
            ranks.items[kept++] = *rank;
    ranks.count = kept;
    return ranks;
}

void page_write_ranks(struct json_writer *json, const char *key, const uint64_t *ranks,
                      size_t count)
{
    SCOPED_BUFFER(text);
    for (size_t first = 0, last = 0; first < count; first = ++last) {
        while (last + 1 < count && ranks[last + 1] == ranks[last] + 1)
            last++;
        buffer_print(&text, first ? ",%" PRIu64 : "%" PRIu64, ranks[first]);
        if (last > first)
            buffer_print(&text, "-%" PRIu64, ranks[last]);
    }
    json_put_text(json, key, buffer_text(&text));
}

static void write_tracks(struct json_writer *json, const char *key, const struct run *run,
                         enum track_kind kind)
{
    size_t count = 0;
    json_begin_object(json, key);
    json_begin_array(json, "listed");
    VEC_EACH (capture, *run) {
        for (uint32_t id = 1; id < track_count(&capture->catalog); id++) {
            const struct track_item *track = track_at(&capture->catalog, id);
            if (track->kind != kind || ++count > MOST_LISTED)
                continue;
            json_begin_array(json, NULL);
            json_put_number(json, NULL, kind == TRACK_THREAD ? track->tid : track->pid);
            page_write_text(json, NULL, catalog_text(&capture->catalog, track->name));
            json_put_number(json, NULL, track->pid);
            json_end_array(json);
        }
    }
    json_end_array(json);
    json_put_number(json, "count", count);
    json_end_object(json);
}

void page_write_run_facts(struct json_writer *json, const struct run *run)
{
    const struct catalog *catalog = &run->items->catalog;
    uint64_t end_ns = 0;
    VEC_EACH (capture, *run)
        end_ns = MAX(end_ns, capture_run_ns(capture, capture->end_ns));
    json_break_line(json);
    page_write_text(json, "host", fact_text(catalog, FACT_HOST));
    json_put_number(json, "captures", run->count);
    json_put_number(json, "date", fact_value(catalog, FACT_CALENDAR_NS) / NS_PER_MS);
    json_put_number(json, "duration", excess(end_ns, run_origin_ns(run)));
    number_vec ranks = run_ranks(run);
    page_write_ranks(json, "ranks", ranks.items, ranks.count);
    VEC_FREE(ranks);
    write_tracks(json, "processes", run, TRACK_PROCESS);
    write_tracks(json, "threads", run, TRACK_THREAD);
    json_begin_array(json, "viewNames");
    for (const struct view *view = views; view->name; view++)
        json_put_text(json, NULL, view->name);
    json_end_array(json);
}

static void write_served(struct json_writer *json, const struct run *run, struct served_state state)
{
    page_write_run_facts(json, run);
    json_begin_object(json, "served");
    json_put_number(json, "opening", state.opening);
    json_put_flag(json, "isRunning", state.is_running);
    json_put_flag(json, "isAligned", state.is_aligned);
    json_end_object(json);
}

void page_write_served(FILE *out, const struct run *run, struct served_state state)
{
    struct json_writer json = page_begin(out, fact_text(&run->items->catalog, FACT_COMMAND));
    write_served(&json, run, state);
    page_end(&json);
}

void page_write_run(FILE *out, const struct run *run, struct served_state state)
{
    struct json_writer json = {.out = out};
    json_begin_object(&json, NULL);
    write_served(&json, run, state);
    json_end_object(&json);
}
