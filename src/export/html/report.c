// The report on a run, as a file or for kymo view, and the pages of a comparison and of scaling.
#include "export/html/report.h"

#include "analysis/gpu/launches.h"
#include "analysis/path/path_text.h"
#include "analysis/views/views.h"
#include "export/exporters.h"
#include "export/html/coarse.h"
#include "export/html/findings.h"
#include "export/html/page.h"
#include "export/html/run_facts.h"
#include "export/timeline/timeline.h"

// More of a table than this does not fit in its share of a file.
#define FILE_ROWS 1000
// A served page has so many times the rows and frames.
#define SERVED_TABLE_FACTOR 10
#define SERVED_FLAME_FACTOR 4
#define FILE_DEVICE_FLAME_NODES 2000
#define MOST_NOTES 8 // the health table has all
#define RECORD_SEPARATOR '\x1e'

struct report {
    struct json_writer json;
    struct profile profile;
    struct settings settings;
    struct sources sources;
    bool is_streamed;
};

// `scale` is what the profile's times are multiplied by.
static double sample_ns(const struct profile *profile, double scale)
{
    double cpu_ns = 0, samples = 0;
    VEC_EACH (part, profile->parts) {
        for (uint32_t id = 1; id < track_count(part->catalog); id++) {
            cpu_ns += (double)part->tracks[id].cpu_ns;
            samples += (double)part->tracks[id].samples;
        }
    }
    return samples > 0 ? scale * cpu_ns / samples : 0;
}

static void write_heading(struct json_writer *json, const struct profile *profile,
                          const struct settings *unselected)
{
    json_put_number(json, "wall", profile_wall_ns(profile));
    json_put_number(json, "cpu", profile_cpu_ns(profile));
    json_put_double(json, "sample", sample_ns(profile, 1));
    struct time_range range = profile_time_range(profile);
    page_write_numbers(json, "range", (uint64_t[]){range.from_ns, range.to_ns}, 2);
    SCOPED(text_vec_free) text_vec notes = profile_notes(profile);
    struct profile whole = *profile;
    whole.settings = unselected;
    SCOPED_MEMORY char *filter = profile_filter_text(&whole);
    if (filter)
        page_write_text(json, "filter", filter);
    json_put_number(json, "noteCount", notes.count);
    page_write_texts(json, "notes", notes.items, MIN(notes.count, MOST_NOTES));
}

static void begin_record(struct report *report)
{
    fputc(RECORD_SEPARATOR, report->json.out);
    report->json = (struct json_writer){.out = report->json.out};
    json_begin_object(&report->json, NULL);
}

// The page knows that a record is whole once the next has begun.
static void send_part(struct report *report)
{
    if (!report->is_streamed)
        return;
    json_end_object(&report->json);
    fputc('\n', report->json.out);
    begin_record(report);
    fflush(report->json.out);
}

static bool reads_only_totals(const struct view *view)
{
    return view->make == view_functions || view->make == view_tree || view->make == view_lines ||
           view->make == view_threads || view->make == view_processes;
}

static void write_views(struct report *report, bool of_totals)
{
    for (const struct view *view = views; view->name; view++) {
        if (view->make == view_findings || reads_only_totals(view) != of_totals)
            continue;
        SCOPED(table_free) struct table table = {0};
        view_fill(view, &report->profile, &table);
        if (!table.rows.count)
            continue;
        page_write_table(&report->json, view->name, view->description, &table,
                         FILE_TABLE_BYTES * (report->is_streamed ? SERVED_TABLE_FACTOR : 1));
        send_part(report);
    }
}

static void write_flame(struct report *report)
{
    profile_call_tree(&report->profile); // first, so that all views share it
    SCOPED(flame_free) struct flame flame = {0};
    struct profile folded = report->profile;
    folded.ends_stacks_at_mpi = true;
    flame_add(&flame, &folded, 0);
    page_fit_flame(&flame, FILE_FLAME_NODES * (report->is_streamed ? SERVED_FLAME_FACTOR : 1));
    page_write_flame(&report->json, "flame", &flame);
    if (!profile_has_launches(&report->profile))
        return;
    SCOPED(flame_free) struct flame of_devices = {0};
    flame_add_launches(&of_devices, &report->profile);
    page_fit_flame(&of_devices,
                   FILE_DEVICE_FLAME_NODES * (report->is_streamed ? SERVED_FLAME_FACTOR : 1));
    page_write_flame(&report->json, "deviceFlame", &of_devices);
}

static void write_report(struct report *report, const struct profile *profile,
                         const struct settings *unselected)
{
    struct json_writer *json = &report->json;
    // Of the tree, only what matters fits.
    report->settings = *profile->settings;
    report->settings.top = FILE_ROWS * (report->is_streamed ? SERVED_TABLE_FACTOR : 1);
    report->profile = *profile;
    report->profile.settings = &report->settings;
    report->profile.omits_minor_rows = true;
    write_heading(json, profile, unselected);
    write_flame(report);
    send_part(report);
    write_views(report, true);
    page_write_findings(json, profile, &report->sources);
    page_write_sources(json, &report->sources, profile);
    page_write_steps(json, profile);
    SCOPED_MEMORY char *path = path_describe(profile);
    if (path)
        page_write_text(json, "path", path);
    send_part(report);
    write_views(report, false);
    json_put_flag(json, "isComplete", true);
}

struct error *export_html(struct export_request *request)
{
    const struct profile *profile;
    TRY(export_request_profile(request, &profile));
    struct report report = {
        .json = page_begin(request->out, fact_text(profile->parts.items->catalog, FACT_COMMAND))};
    page_write_run_facts(&report.json, request->run);
    write_report(&report, profile, profile->settings);
    page_write_coarse(&report.json, profile, &report.sources);
    timeline_write_coarse(profile, &report.json);
    page_end(&report.json);
    sources_free(&report.sources);
    return NULL;
}

struct error *page_stream_report(FILE *out, const struct run *run, const struct settings *settings,
                                 const struct settings *unselected)
{
    SCOPED(profile_free) struct profile profile = {0};
    TRY(profile_load(&profile, run, settings));
    struct report report = {.json = {.out = out}, .is_streamed = true};
    begin_record(&report);
    write_report(&report, &profile, unselected);
    json_end_object(&report.json);
    fputc('\n', out);
    sources_free(&report.sources);
    return NULL;
}

// The flame graph keeps to the measures that both runs have, and to their common scale.
static void keep_comparable(struct flame *flame, const struct comparability *comparability)
{
    const bool is_shared[FLAME_MEASURES] = {[FLAME_CPU] = comparability->has_samples,
                                            [FLAME_BLOCKED] = comparability->has_blocked,
                                            [FLAME_TRACED] = comparability->has_same_tracing};
    VEC_EACH (node, flame->nodes)
        for (unsigned side = 0; side < 2; side++)
            for (unsigned measure = 0; measure < FLAME_MEASURES; measure++)
                node->self_ns[side][measure] =
                    is_shared[measure] ? (uint64_t)(comparability->scale[!side] *
                                                    (double)node->self_ns[side][measure])
                                       : 0;
}

static void write_side(struct json_writer *json, const char *key, const char *path,
                       const struct profile *profile, double scale)
{
    const struct catalog *catalog = profile->parts.items->catalog;
    json_begin_object(json, key);
    page_write_text(json, "path", path);
    page_write_text(json, "command", fact_text(catalog, FACT_COMMAND));
    page_write_text(json, "host", fact_text(catalog, FACT_HOST));
    json_put_number(json, "date", fact_value(catalog, FACT_CALENDAR_NS) / NS_PER_MS);
    json_put_number(json, "wall", profile_wall_ns(profile));
    json_put_number(json, "cpu", profile_cpu_ns(profile));
    json_put_double(json, "sample", sample_ns(profile, scale));
    json_end_object(json);
}

void page_write_difference(FILE *out, char *const *paths, const struct profile *old,
                           const struct profile *new, const struct difference *difference)
{
    const struct comparability *comparability = &difference->comparability;
    SCOPED(flame_free) struct flame flame = {0};
    flame_add(&flame, new, 0);
    flame_add(&flame, old, 1);
    keep_comparable(&flame, comparability);
    page_fit_flame(&flame, FILE_FLAME_NODES);
    struct json_writer json = page_begin(out, fact_text(new->parts.items->catalog, FACT_COMMAND));
    page_write_run_facts(&json, &new->run);
    write_heading(&json, new, new->settings);
    json_begin_object(&json, "difference");
    write_side(&json, "old", paths[0], old, comparability->scale[0]);
    write_side(&json, "new", paths[1], new, comparability->scale[1]);
    page_write_text(&json, "verdict", difference->verdict);
    page_write_texts(&json, "unlike", comparability->differences.items,
                     comparability->differences.count);
    json_end_object(&json);
    page_write_table(&json, "changes", "what changed, by function, file, MPI call and kernel",
                     &difference->changes, FILE_TABLE_BYTES);
    page_write_flame(&json, "flame", &flame);
    json_put_flag(&json, "isComplete", true);
    page_end(&json);
}

void page_write_scaling(FILE *out, const struct scaling *scaling, const struct table *table)
{
    struct json_writer json = page_begin(out, scaling->command);
    json_put_text(&json, "scaling", scaling->is_weak ? "weak" : "strong");
    page_write_table(&json, "scaling", "each size, and each part that loses time at it", table,
                     FILE_TABLE_BYTES);
    json_put_flag(&json, "isComplete", true);
    page_end(&json);
}
