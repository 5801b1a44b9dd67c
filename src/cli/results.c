#include "cli/results.h"

#include "analysis/causal/causal.h"
#include "analysis/path/critical_path.h"
#include "analysis/views/views.h"
#include "analysis/waits/clocks.h"
#include "analysis/waits/mpi.h"
#include "bare/sys.h"
#include "base/parallel.h"
#include "cli/commands.h"
#include "cli/percent_done.h"
#include "export/exporters.h"
#include "export/perfetto/path.h"
#include "export/text/summary.h"
#include "launch/ranks/rank_info.h"

static struct error *print_causal_notes(struct export_request *request)
{
    const struct profile *profile;
    TRY(export_request_profile(request, &profile));
    SCOPED(text_vec_free) text_vec notes = {0};
    causal_add_notes(profile, &notes);
    VEC_EACH (note, notes)
        log_message("%s", *note);
    return NULL;
}

static struct error *summarize(struct export_request *request, const char *folder,
                               bool with_summary)
{
    const struct settings *settings = request->settings;
    if (with_summary) {
        const struct profile *profile;
        TRY(export_request_profile(request, &profile));
        fputc('\n', stderr);
        summary_print(stderr, profile);
        fprintf(stderr, "\nmore:  kymo report %s --view %s\n", folder,
                settings->causal                    ? "causal"
                : profile_mpi(profile)->ranks.count ? "findings|mpi|imbalance|matrix|tree"
                                                    : "findings|functions|tree|lines|health");
        return NULL;
    }
    // These warnings are printed even with --quiet.
    if (settings->causal && !rank_info_find_in(&(struct rank_info){0}, settings->job))
        TRY(print_causal_notes(request));
    VEC_EACH (capture, *request->run) {
        if (fact_value(&capture->catalog, FACT_LOST_EVENTS))
            log_message("events were lost; kymo report %s --view health says why", folder);
        for (uint32_t id = 1; id < note_count(&capture->catalog); id++)
            if (strcmp(catalog_text(&capture->catalog, note_at(&capture->catalog, id)->text),
                       NOTE_NOTHING_SELECTED) == 0)
                log_message(NOTE_NOTHING_SELECTED);
    }
    return NULL;
}

struct export_result {
    const struct exporter *exporter;
    char *path, *remark;
    struct error *error;
};

// Of the sums that all else needs, the timeline needs only the critical path, so it is made beside
// them.
enum { TASK_SUMS, TASK_TIMELINE, TASKS };

struct result_writer {
    const struct settings *settings;
    const char *folder;
    bool with_summary;
    struct run run;
    VEC(struct export_result) results;
    struct export_request requests[TASKS];
};

static void export_to_folder(struct export_result *result, struct export_request *request,
                             const char *folder)
{
    const struct exporter *exporter = result->exporter;
    bool is_log = exporter->write == export_sdlprof;
    result->path = is_log ? sdlprof_log_path(request, folder)
                          : text_format("%s/%s", folder, exporter->file_name);
    result->error = (is_log ? exporter_append : exporter_write)(exporter, request, result->path);
    result->remark = EXCHANGE(request->remark, NULL);
}

static void print_result(const struct result_writer *writer, const struct export_result *result)
{
    const struct exporter *exporter = result->exporter;
    bool has_timeline = !writer->settings->summary_only;
    if (writer->with_summary)
        fprintf(stderr, "wrote: %s, %s\n", result->path, exporter->description);
    if (result->remark && writer->with_summary)
        fprintf(stderr, "       %s\n", result->remark);
    else if (result->remark && has_timeline)
        log_message("%s: %s", result->path, result->remark);
    if (result->remark && has_timeline && exporter->write != export_sdlprof)
        fprintf(stderr, "       for all of it: kymo export %s --format %s -o FILE\n",
                writer->folder, exporter->name);
}

static bool report_failure(struct error *error)
{
    if (error)
        log_message("%s", error->message);
    error_free(error);
    return error;
}

static size_t task_of(const struct export_result *result)
{
    return result->exporter->write == export_perfetto ? TASK_TIMELINE : TASK_SUMS;
}

static void run_task(void *context, size_t task)
{
    struct result_writer *writer = context;
    struct export_request *request = &writer->requests[task];
    if (task == TASK_SUMS && writer->with_summary)
        percent_done_enable();
    if (task == TASK_SUMS &&
        report_failure(summarize(request, writer->folder, writer->with_summary)))
        return;
    VEC_EACH (result, writer->results)
        if (task_of(result) == task)
            export_to_folder(result, request, writer->folder);
}

// The path is made once, before both tasks read it. A failure to load comes again in the tasks.
static void run_tasks(struct result_writer *writer, size_t count)
{
    struct export_request *sums = &writer->requests[TASK_SUMS],
                          *timeline = &writer->requests[TASK_TIMELINE];
    *sums = (struct export_request){.run = &writer->run,
                                    .settings = writer->settings,
                                    .budget_bytes = writer->settings->export_budget};
    VEC_EACH (result, writer->results)
        sums->shows_all_views |= exporter_shows_all_views(result->exporter);
    const struct profile *profile = NULL;
    if (count > TASK_TIMELINE && run_has_several_tracks(&writer->run))
        error_free(export_request_profile(sums, &profile));
    if (profile)
        profile_path(profile);
    *timeline = *sums;
    parallel_for(count, run_task, writer);
    if (!profile)
        export_request_free(timeline);
    export_request_free(sums);
}

static void write_results(UNUSED void *context, const struct settings *settings, const char *folder,
                          bool with_summary)
{
    uint64_t start_ns = sys_clock_ns(CLOCK_PROCESS_CPUTIME_ID);
    exporter_vec list = {0};
    SCOPED(run_close) capture_vec captures = {0};
    if (report_failure(run_open(&captures, folder)))
        return;
    struct result_writer writer = {.settings = settings,
                                   .folder = folder,
                                   .with_summary = with_summary,
                                   .run = run_of(&captures)};
    size_t tasks = 1;
    bool needs_clocks = with_summary;
    if (!report_failure(exporters_chosen(settings, &list))) {
        VEC_EACH (exporter, list) {
            VEC_PUSH(writer.results, {.exporter = *exporter});
            needs_clocks |= exporter_needs_aligned_clocks(*exporter);
            tasks = MAX(tasks, task_of(&VEC_LAST(writer.results)) + 1);
        }
    }
    if (needs_clocks)
        clocks_align(&captures);
    run_tasks(&writer, tasks);
    VEC_EACH (result, writer.results) {
        if (result->path && !report_failure(result->error))
            print_result(&writer, result);
        free(result->path);
        free(result->remark);
    }
    if (with_summary || list.count)
        capture_store_results_cost(captures.items,
                                   sys_clock_ns(CLOCK_PROCESS_CPUTIME_ID) - start_ns);
    VEC_FREE(writer.results);
    VEC_FREE(list);
}

const struct result_handler summary_and_exports = {.write = write_results};
