// A run as a rocpd database, the SQLite format of AMD's rocprofiler-sdk and ROCm Systems Profiler.
#include "export/exporters.h"
#include "export/omissions.h"
#include "export/rocpd/events.h"

// AMD's tools tell ranks apart by their parts, so each process gets one. But a part is 20 tables,
// and SQLite unites 500 at most, so more processes than this share a single one.
#define MOST_PARTS 256

struct chosen_process {
    size_t capture;
    uint32_t track;
    bool has_node; // the counters of its node go with it
};

typedef VEC(struct chosen_process) process_vec;

// `process` is NULL for all that the filter has.
static void add_capture(struct rocpd_writer *writer, const struct capture *capture,
                        const struct filter *filter, const struct chosen_process *process)
{
    const struct catalog *catalog = &capture->catalog;
    SCOPED_MEMORY bool *tracks = NEW_ARRAY(bool, track_count(catalog));
    for (uint32_t id = 1; id < track_count(catalog); id++) {
        const struct track_item *track = track_at(catalog, id);
        tracks[id] = filter->tracks[id] &&
                     (!process || id == process->track ||
                      (track->kind == TRACK_SYSTEM && process->has_node) ||
                      (track->kind >= TRACK_THREAD && track->parent == process->track));
    }
    rocpd_capture_begin(writer, capture, filter, tracks);
    if (writer->first_process)
        rocpd_add_events(writer, tracks);
}

static process_vec processes_of(const struct run *run, const struct filter *filters)
{
    process_vec processes = {0};
    for (size_t i = 0; i < run->count; i++) {
        const struct catalog *catalog = &run->items[i].catalog;
        size_t first = processes.count;
        for (uint32_t id = 1; id < track_count(catalog); id++) {
            bool is_first = processes.count == first;
            if (filters[i].tracks[id] && track_at(catalog, id)->kind == TRACK_PROCESS)
                VEC_PUSH(processes, {.capture = i, .track = id, .has_node = is_first});
        }
    }
    return processes;
}

static void add_parts(struct rocpd_writer *writer, const struct run *run,
                      const struct filter *filters, const process_vec *processes)
{
    if (!processes->count || processes->count > MOST_PARTS) {
        rocpd_part_begin(writer, rocpd_identity_for(run->items, filters, 0));
        for (size_t i = 0; i < run->count; i++)
            add_capture(writer, &run->items[i], &filters[i], NULL);
        rocpd_part_end(writer);
        return;
    }
    VEC_EACH (process, *processes) {
        const struct capture *capture = &run->items[process->capture];
        const struct filter *filter = &filters[process->capture];
        rocpd_part_begin(writer, rocpd_identity_for(capture, filter, process->track));
        add_capture(writer, capture, filter, process);
        rocpd_part_end(writer);
    }
}

static struct error *write_database(struct export_request *request, const char *path)
{
    const struct run *run = request->run;
    struct filter *filters;
    struct error *error = filters_make(&filters, run, request->settings);
    if (!error) {
        process_vec processes = processes_of(run, filters);
        struct rocpd_writer writer;
        rocpd_open(&writer, path);
        add_parts(&writer, run, filters, &processes);
        error = rocpd_close(&writer);
        request->remark = error ? NULL : omissions_describe(run, filters);
        if (!error && processes.count > MOST_PARTS)
            remark_add(&request->remark,
                       "with more than %d processes, AMD's summaries by rank take them all for "
                       "one; --rank and --process choose fewer",
                       MOST_PARTS);
        VEC_FREE(processes);
    }
    filters_free(filters, run->count);
    return error;
}

struct error *export_rocpd(struct export_request *request)
{
    return export_through_path(request, write_database);
}
