#include "launch/experiments.h"

#include "base/log.h"
#include "launch/program.h"
#include "launch/progress_points.h"
#include "launch/ranks/rank_info.h"
#include "recorder/agent_options.h"
#include "settings/sources.h"

// Delays are inserted at samples, so a rate above the timers' makes experiments more exact.
#define PERF_SAMPLING_HZ 1000

// Whatever else is recorded only disturbs the experiments.
#define DEFAULTS                  \
    "summary-only = true\n"       \
    "blocked-time = false\n"      \
    "locks = off\n"               \
    "process-sampling-freq = 0\n" \
    "export = coz,html\n"

static struct error *prepare_settings(struct settings *settings)
{
    TRY(settings_load_defaults(settings, DEFAULTS, "the defaults for experiments"));
    SETTINGS_SET(settings, causal, true);
    if (settings->instrument || settings->loops || settings->dry_run ||
        (settings->coverage && !settings->progress.count))
        return error_usage("probes would distort the experiments: leave out --instrument, --loops, "
                           "--coverage and --dry-run");
    if (!settings->sampling_freq)
        return error_usage("experiments go by samples, so -f cannot be 0");
    if (settings->progress.count)
        SETTINGS_SET(settings, coverage, COVERAGE_BLOCK);
    if (!settings->set_by[SETTING_NUMBER_sampling_freq] &&
        settings->sampling_trigger != TRIGGER_TIMER && !perf_trigger_error())
        SETTINGS_SET(settings, sampling_freq, PERF_SAMPLING_HZ);
    id_vec speedups = {0};
    struct error *error = settings_speedups(settings, &speedups);
    VEC_FREE(speedups);
    return error;
}

static struct error *repeat(struct launch *launch)
{
    struct settings *settings = launch->settings;
    uint64_t runs = settings->runs;
    bool runs_again_afterwards = launch->runs_again;
    // The ranks under a launcher get these settings too, and must run once.
    SETTINGS_SET(settings, runs, 1);
    for (uint64_t run = 1; run <= runs && !launch->status; run++) {
        launch->defers_results = run < runs;
        launch->runs_again = run < runs || runs_again_afterwards;
        TRY(launch_program(launch));
        SETTINGS_SET_TEXT(settings, output, launch->folder);
    }
    if (launch->defers_results)
        log_message("the command failed, so it is not run again; see kymo report %s",
                    launch->folder);
    return NULL;
}

struct error *launch_experiments(struct launch *launch)
{
    TRY(prepare_settings(launch->settings));
    progress_points_check(launch->settings, launch->command);
    if (launch->settings->runs <= 1)
        return launch_program(launch);
    if (rank_info_find(&(struct rank_info){0}))
        return error_usage(
            "a rank cannot be run again: for --runs, put kymo causal before the launcher");
    return repeat(launch);
}
