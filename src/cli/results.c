#include "cli/results.h"

#include <signal.h>

#include "analysis/causal.h"
#include "analysis/mpi.h"
#include "analysis/views.h"
#include "base/parallel.h"
#include "cli/commands.h"
#include "cli/placement.h"
#include "cli/progress.h"
#include "export/exporters.h"
#include "export/summary.h"
#include "recorder/counters.h"
#include "recorder/job.h"

typedef VEC(const struct exporter *) exporter_vec;

static struct {
    results_handler *deliver;
    void *context;
} redirection;

void results_redirect(results_handler *deliver, void *context)
{
    redirection.deliver = deliver;
    redirection.context = context;
}

static struct error *list_exporters(const struct settings *settings, exporter_vec *list)
{
    SCOPED_MEMORY char *names = text_copy(settings->export_formats);
    for (char *rest = names; rest;) {
        const char *name = strsep(&rest, ",");
        if (*name && strcmp(name, "none") != 0)
            TRY(error_wrap(exporter_find(name, VEC_ADD(*list)), "--export"));
    }
    return NULL;
}

bool results_has_exports(const struct settings *settings)
{
    exporter_vec list = {0};
    error_free(list_exporters(settings, &list));
    bool any = list.count || redirection.deliver;
    VEC_FREE(list);
    return any;
}

struct error *results_check_settings(const struct settings *settings, bool on_this_node)
{
    if (settings->summary_only && (settings->keep_last || settings->keep_last_size))
        return error_usage(
            "--summary-only keeps no timeline, so it cannot be combined with --keep-last");
    if (settings->loops && settings->coverage)
        return error_usage(
            "--coverage counts instead of timing, so it cannot be combined with --loops");
    TRY(job_pack_filters(settings, &(struct agent_options){0}));
    if (on_this_node)
        TRY(counters_choose(settings, &(struct agent_options){0}));
    exporter_vec list = {0};
    struct error *error = list_exporters(settings, &list);
    VEC_FREE(list);
    return error;
}

static struct error *tell_causal_notes(struct export_job *job)
{
    const struct profile *profile;
    TRY(export_job_profile(job, &profile));
    SCOPED(text_vec_free) text_vec notes = {0};
    causal_add_notes(profile, &notes);
    VEC_EACH (note, notes)
        complain("%s", *note);
    return NULL;
}

static struct error *summarize(struct export_job *job, const char *folder, bool with_summary)
{
    const struct settings *settings = job->settings;
    if (with_summary) {
        const struct profile *profile;
        TRY(export_job_profile(job, &profile));
        fputc('\n', stderr);
        summary_print(stderr, profile);
        fprintf(stderr, "\nmore:  kymo report %s --view %s\n", folder,
                settings->causal                    ? "causal"
                : profile_mpi(profile)->ranks.count ? "findings|mpi|imbalance|matrix|tree"
                                                    : "findings|functions|tree|lines|health");
        return NULL;
    }
    // These are said even when all else is not.
    if (settings->causal && !placement_find(&(struct placement){0}))
        TRY(tell_causal_notes(job));
    VEC_EACH (capture, *job->run) {
        if (fact_value(&capture->catalog, FACT_LOST_EVENTS))
            complain("events were lost; kymo report %s --view health says why", folder);
        for (uint32_t id = 1; id < note_count(&capture->catalog); id++)
            if (strcmp(catalog_text(&capture->catalog, note_at(&capture->catalog, id)->text),
                       NOTE_NOTHING_SELECTED) == 0)
                complain(NOTE_NOTHING_SELECTED);
    }
    return NULL;
}

struct export_result {
    const struct exporter *exporter;
    char *path, *remark;
    struct error *error;
};

struct delivery {
    const struct settings *settings;
    const char *folder;
    bool with_summary;
    VEC(struct export_result) results;
};

static void export_beside(struct export_result *result, struct export_job *job, const char *folder)
{
    const struct exporter *exporter = result->exporter;
    bool is_log = exporter->write == export_sdlprof;
    result->path =
        is_log ? sdlprof_log_path(job, folder) : text_format("%s/%s", folder, exporter->file_name);
    result->error = (is_log ? exporter_append : exporter_write)(exporter, job, result->path);
    result->remark = EXCHANGE(job->remark, NULL);
}

static void tell_result(const struct delivery *delivery, const struct export_result *result)
{
    const struct exporter *exporter = result->exporter;
    bool has_timeline = !delivery->settings->summary_only;
    if (delivery->with_summary)
        fprintf(stderr, "wrote: %s, %s\n", result->path, exporter->description);
    if (result->remark && delivery->with_summary)
        fprintf(stderr, "       %s\n", result->remark);
    else if (result->remark && has_timeline)
        complain("%s: %s", result->path, result->remark);
    if (result->remark && has_timeline && exporter->write != export_sdlprof)
        fprintf(stderr, "       for all of it: kymo export %s --format %s -o FILE\n",
                delivery->folder, exporter->name);
}

static bool report_failure(struct error *error)
{
    if (error)
        complain("%s", error->message);
    error_free(error);
    return error;
}

// The timeline needs none of the sums that all else shares, so it is made beside them.
enum { SHARE_SUMS, SHARE_TIMELINE };

static size_t share_of(const struct export_result *result)
{
    return result->exporter->write == export_perfetto ? SHARE_TIMELINE : SHARE_SUMS;
}

static void deliver_share(void *context, size_t share)
{
    const struct delivery *delivery = context;
    SCOPED(run_close) capture_vec run = {0};
    SCOPED(export_job_free)
    struct export_job job = {&run, delivery->settings,
                             .budget_bytes = delivery->settings->export_budget};
    if (share == SHARE_SUMS && delivery->with_summary)
        progress_show_on_terminal();
    struct error *error = run_open(&run, delivery->folder);
    // Both meet the same failure, and one tells it.
    if (error && share != SHARE_SUMS) {
        error_free(error);
        return;
    }
    if (share == SHARE_SUMS &&
        report_failure(error ? error : summarize(&job, delivery->folder, delivery->with_summary)))
        return;
    VEC_EACH (result, delivery->results)
        if (share_of(result) == share)
            export_beside(result, &job, delivery->folder);
}

void results_deliver(const struct settings *settings, const char *folder, bool with_summary)
{
    if (settings->has_more_runs)
        return;
    signal(SIGXFSZ, SIG_IGN);
    signal(SIGPIPE, SIG_IGN);
    if (redirection.deliver) {
        redirection.deliver(redirection.context, folder);
        return;
    }
    exporter_vec list = {0};
    struct delivery delivery = {settings, folder, with_summary};
    size_t shares = 1;
    if (!report_failure(list_exporters(settings, &list))) {
        VEC_EACH (exporter, list) {
            VEC_PUSH(delivery.results, {*exporter});
            shares = MAX(shares, share_of(&VEC_LAST(delivery.results)) + 1);
        }
    }
    parallel_for(shares, deliver_share, &delivery);
    VEC_EACH (result, delivery.results) {
        if (result->path && !report_failure(result->error))
            tell_result(&delivery, result);
        free(result->path);
        free(result->remark);
    }
    VEC_FREE(delivery.results);
    VEC_FREE(list);
}
