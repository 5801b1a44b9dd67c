#include "launch/launch.h"

#include <signal.h>

#include "bare/text.h"
#include "export/exporters.h"
#include "launch/process/descriptors.h"
#include "recorder/agent_options.h"
#include "recorder/metrics/counters.h"

void launch_free(struct launch *launch)
{
    free(launch->folder);
}

static struct error *count_exporters(const struct settings *settings, size_t *count)
{
    exporter_vec list = {0};
    struct error *error = exporters_chosen(settings, &list);
    *count = list.count;
    VEC_FREE(list);
    return error;
}

struct error *launch_check_settings(const struct settings *settings, bool on_this_node)
{
    if (settings->summary_only && (settings->keep_last || settings->keep_last_size))
        return error_usage(
            "--summary-only keeps no timeline, so it cannot be combined with --keep-last");
    if (settings->loops && settings->coverage)
        return error_usage(
            "--coverage counts instead of timing, so it cannot be combined with --loops");
    TRY(agent_options_pack_filters(settings, &(struct agent_options){0}));
    if (on_this_node)
        TRY(counters_choose(settings, &(struct agent_options){0}));
    return count_exporters(settings, &(size_t){0});
}

bool launch_has_result_files(const struct launch *launch)
{
    size_t count;
    error_free(count_exporters(launch->settings, &count));
    return count || launch->results.has_own_files;
}

void launch_write_results(const struct launch *launch, const char *folder, bool with_summary)
{
    if (launch->defers_results)
        return;
    signal(SIGXFSZ, SIG_IGN);
    signal(SIGPIPE, SIG_IGN);
    launch->results.write(launch->results.context, launch->settings, folder, with_summary);
}

void launch_print_summary(const struct launch *launch, const char *folder)
{
    struct settings settings = *launch->settings;
    settings.export_formats = "none";
    struct launch without_files = *launch;
    without_files.settings = &settings;
    launch_write_results(&without_files, folder, true);
}

void launch_release_descriptors(const struct launch *launch)
{
    const char *log = launch->settings->sdlprof_log_file_name;
    bool logs_to_descriptor =
        text_equal(log, "-") || text_after(log, "/dev/") || text_after(log, "/proc/");
    if (!launch->runs_again && !logs_to_descriptor)
        release_inherited_descriptors(launch->results.uses_stdout);
}
