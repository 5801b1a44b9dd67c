// `kymo causal` is `kymo run` with experiments, as often as --runs says, into one folder.
#include "cli/commands.h"
#include "cli/placement.h"
#include "cli/runs.h"
#include "recorder/job.h"

// Whatever else is recorded only disturbs the experiments.
#define DEFAULTS                  \
    "summary-only = true\n"       \
    "blocked-time = false\n"      \
    "locks = off\n"               \
    "process-sampling-freq = 0\n" \
    "export = coz,html\n"

static struct error *assign(struct settings *settings, unsigned number, const char *value)
{
    return setting_assign(settings, &setting_table[number], value);
}

static struct error *causal_prepare(struct invocation *invocation)
{
    struct settings *settings = &invocation->settings;
    TRY(invocation_load(invocation, DEFAULTS));
    TRY(assign(settings, SETTING_NUMBER_causal, "true"));
    if (settings->instrument || settings->loops || settings->dry_run ||
        (settings->coverage && !settings->progress.count))
        return error_usage("probes would distort the experiments: leave out --instrument, --loops, "
                           "--coverage and --dry-run");
    if (!settings->sampling_freq)
        return error_usage("experiments go by samples, so -f cannot be 0");
    if (settings->progress.count)
        TRY(assign(settings, SETTING_NUMBER_coverage, "block"));
    if (!settings->set_by[SETTING_NUMBER_sampling_freq] &&
        settings->sampling_trigger != TRIGGER_TIMER && !perf_trigger_error())
        TRY(assign(settings, SETTING_NUMBER_sampling_freq, "1000"));
    id_vec speedups = {0};
    struct error *error = settings_speedups(settings, &speedups);
    VEC_FREE(speedups);
    return error;
}

static struct error *repeat(struct invocation *invocation)
{
    struct settings *settings = &invocation->settings;
    uint64_t runs = settings->runs;
    TRY(assign(settings, SETTING_NUMBER_runs, "1"));
    for (uint64_t run = 1; run <= runs && !invocation->status; run++) {
        settings->has_more_runs = run < runs;
        TRY(command_run(invocation));
        TRY(assign(settings, SETTING_NUMBER_output, invocation->folder));
    }
    if (settings->has_more_runs)
        complain("the command failed, so it is not run again; see kymo report %s",
                 invocation->folder);
    return NULL;
}

struct error *command_causal(struct invocation *invocation)
{
    TRY(causal_prepare(invocation));
    if (!invocation->line.operands.count)
        return error_usage("name the command to run: kymo causal [OPTIONS] -- COMMAND...");
    if (invocation->settings.runs <= 1)
        return command_run(invocation);
    if (placement_find(&(struct placement){0}))
        return error_usage(
            "a rank cannot be run again: for --runs, put kymo causal before the launcher");
    return repeat(invocation);
}
