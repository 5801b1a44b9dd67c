#include "cli/results.h"

#include <signal.h>

#include "analysis/causal.h"
#include "analysis/mpi.h"
#include "analysis/views.h"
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

static struct error *export_beside(const struct exporter *exporter, struct export_job *job,
                                   const char *folder, bool with_summary)
{
    const struct settings *settings = job->settings;
    bool is_log = exporter->write == export_sdlprof;
    SCOPED_MEMORY char *path =
        is_log ? sdlprof_log_path(job, folder) : text_format("%s/%s", folder, exporter->file_name);
    TRY(is_log ? exporter_append(exporter, job, path) : exporter_write(exporter, job, path));
    if (with_summary)
        fprintf(stderr, "wrote: %s, %s\n", path, exporter->description);
    if (job->remark && with_summary)
        fprintf(stderr, "       %s\n", job->remark);
    else if (job->remark && !settings->summary_only)
        complain("%s: %s", path, job->remark);
    if (job->remark && !settings->summary_only && !is_log)
        fprintf(stderr, "       for all of it: kymo export %s --format %s -o FILE\n", folder,
                exporter->name);
    free(EXCHANGE(job->remark, NULL));
    return NULL;
}

static bool report_failure(struct error *error)
{
    if (error)
        complain("%s", error->message);
    error_free(error);
    return error;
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
    SCOPED(run_close) capture_vec run = {0};
    SCOPED(export_job_free)
    struct export_job job = {&run, settings, .budget_bytes = settings->export_budget};
    if (with_summary)
        progress_show_on_terminal();
    if (!report_failure(run_open(&run, folder)) &&
        !report_failure(summarize(&job, folder, with_summary)) &&
        !report_failure(list_exporters(settings, &list)))
        VEC_EACH (exporter, list)
            report_failure(export_beside(*exporter, &job, folder, with_summary));
    VEC_FREE(list);
}
