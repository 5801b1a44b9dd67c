// omnitrace-causal: a series of runs, for each combination of scopes and speed-ups.
#include "launch/ranks/rank_info.h"
#include "omnitrace/cli/config.h"
#include "omnitrace/cli/flags.h"
#include "omnitrace/cli/paths.h"
#include "omnitrace/cli/record.h"
#include "omnitrace/cli/results.h"
#include "omnitrace/export/files.h"

// clang-format off
static const struct flag causal_flags[] = {
    HEADING("DEBUG"),
    SETS("--monochrome", 0, TRUTH, MONOCHROME),
    SETS("--debug", 0, TRUTH, DEBUG),
    SETS("-v --verbose", 1, 1, VERBOSE),
    HEADING("GENERAL"),
    SETS("-c --config", 0, MANY, CONFIG_FILE),
    FLAG("-l --launcher", 1, 1, "the command is a launcher; its first word that matches is the program"),
    FLAG("-g --generate-configs", 0, 1, "write each run's settings into this folder"),
    FLAG("--no-defaults", 0, TRUTH, "leave TIME_OUTPUT, USE_PID and the back ends as they are"),
    HEADING("CAUSAL PROFILING"),
    SETS("-m --mode", 1, 1, CAUSAL_MODE),
    SETS("-b --backend", 1, 1, CAUSAL_BACKEND),
    SETS("-o --output-name", 1, 1, CAUSAL_FILE),
    SETS("-r --reset", 0, TRUTH, CAUSAL_FILE_RESET),
    SETS("-e --end-to-end", 0, TRUTH, CAUSAL_END_TO_END),
    SETS("-w --wait", 1, 1, CAUSAL_DELAY),
    SETS("-d --duration", 1, 1, CAUSAL_DURATION),
    FLAG("-n --iterations", 1, 1, "how often to repeat all runs"),
    HEADING("COMBINATORIAL"),
    FLAG("-s --speedups", 1, MANY, "a run for each of these lists of speed-ups"),
    FLAG("-B --binary-scope", 0, MANY, "a run for each of these patterns of binaries"),
    FLAG("-S --source-scope", 0, MANY, "the same for files and lines"),
    FLAG("-F --function-scope", 0, MANY, "the same for functions"),
    FLAG("-BE --binary-exclude", 0, MANY, "a run without each of these binaries"),
    FLAG("-SE --source-exclude", 0, MANY, "the same for files and lines"),
    FLAG("-FE --function-exclude", 0, MANY, "the same for functions"),
    {0},
};

static const struct {
    const char *flag;
    enum omni_key key;
} scopes[] = {
    {"-B", OMNI_CAUSAL_BINARY_SCOPE}, {"-S", OMNI_CAUSAL_SOURCE_SCOPE}, {"-F", OMNI_CAUSAL_FUNCTION_SCOPE},
    {"-BE", OMNI_CAUSAL_BINARY_EXCLUDE}, {"-SE", OMNI_CAUSAL_SOURCE_EXCLUDE}, {"-FE", OMNI_CAUSAL_FUNCTION_EXCLUDE},
};
// clang-format on

struct run_series {
    struct omni_invocation *invocation;
    const struct flags *flags;
    struct target target;
    text_vec speedup_lists;
    unsigned long iterations, runs, total_runs;
};

// Lists the speed-ups of each run. End to end, a run has only one, and a baseline comes first,
// since it finds the places to speed up.
static struct error *list_speedups(struct run_series *series)
{
    struct omni_settings *settings = &series->invocation->settings;
    const char *word;
    for (size_t i = 0; (word = flag_value(series->flags, "-s", i)); i++) {
        id_vec speedups = {0};
        bool is_good = omni_ids_expand(word, OMNI_SPEEDUP_STEP, &speedups);
        VEC_EACH (speedup, speedups) {
            is_good &= *speedup <= 100;
            if (!omni_on(settings, OMNI_CAUSAL_END_TO_END))
                continue;
            VEC_PUSH(series->speedup_lists, text_format("%u", *speedup));
            if (!*speedup)
                VEC_LAST(series->speedup_lists) =
                    EXCHANGE(series->speedup_lists.items[0], VEC_LAST(series->speedup_lists));
        }
        VEC_FREE(speedups);
        if (!is_good)
            return error_usage("--speedups: '%s' is not a list of percentages, such as 0,10,20-30",
                               word);
        if (!omni_on(settings, OMNI_CAUSAL_END_TO_END))
            VEC_PUSH(series->speedup_lists, text_copy(word));
    }
    if (!series->speedup_lists.count)
        VEC_PUSH(series->speedup_lists, text_copy(omni_text(settings, OMNI_CAUSAL_FIXED_SPEEDUP)));
    return NULL;
}

static struct error *write_config(const struct run_series *series)
{
    const struct omni_settings *settings = &series->invocation->settings;
    const char *folder = flag_value(series->flags, "-g", 0);
    SCOPED_MEMORY char *path =
        text_format("%s%s/causal-%lu.cfg", folder ? folder : settings->product->name,
                    folder ? "" : "-causal-config", series->runs);
    struct output output;
    TRY(output_open_with_folders(&output, path));
    for (enum omni_key key = 0; key < OMNI_KEYS; key++)
        if (settings->values[key])
            fprintf(output.file, "%s%s = %s\n", settings->product->prefix, omni_table[key].name,
                    settings->values[key]);
    return output_close(&output, NULL);
}

// The runs of one scope share a folder, so that each can use the results of those before.
static struct error *run_scope(struct run_series *series)
{
    struct omni_invocation *invocation = series->invocation;
    for (unsigned long run = 0;
         run < series->iterations * series->speedup_lists.count && !invocation->status; run++) {
        const char *speedups = series->speedup_lists.items[run % series->speedup_lists.count];
        omni_set(&invocation->settings, OMNI_CAUSAL_FIXED_SPEEDUP, speedups);
        if (flag_values(series->flags, "-g"))
            TRY(write_config(series));
        omni_log(invocation, 0, "[causal] Starting causal experiment #%lu, with the speed-ups: %s",
                 ++series->runs, *speedups ? speedups : "all");
        invocation->runs_again = series->runs < series->total_runs;
        TRY(omni_record_command(invocation, &series->target, NULL));
        omni_set(&invocation->settings, OMNI_CAUSAL_FILE_RESET, "false");
    }
    return NULL;
}

static struct error *run_scopes(struct run_series *series, size_t level)
{
    struct omni_invocation *invocation = series->invocation;
    if (level == COUNT_OF(scopes)) {
        struct error *error = run_scope(series);
        SCOPED_MEMORY char *folder = path_of_recording(invocation);
        if (invocation->shares_folder)
            omni_results_move_captures(invocation, folder);
        return error;
    }
    for (size_t i = 0;
         !invocation->status && (!i || flag_value(series->flags, scopes[level].flag, i)); i++) {
        if (flag_value(series->flags, scopes[level].flag, i))
            omni_set(&invocation->settings, scopes[level].key,
                     flag_value(series->flags, scopes[level].flag, i));
        TRY(run_scopes(series, level + 1));
    }
    return NULL;
}

static struct error *prepare(struct run_series *series)
{
    static const enum omni_key on[] = {OMNI_USE_KOKKOSP, OMNI_USE_OMPT, OMNI_USE_MPIP,
                                       OMNI_USE_RCCLP},
                               off[] = {OMNI_TIME_OUTPUT, OMNI_USE_PID};
    struct omni_invocation *invocation = series->invocation;
    const char *launcher = flag_value(series->flags, "-l", 0),
               *iterations = flag_value(series->flags, "-n", 0);
    char *end = "";
    if (!(series->iterations = iterations ? strtoul(iterations, &end, 10) : 1) || *end ||
        series->iterations > UINT32_MAX)
        return error_usage("--iterations: '%s' is not a number of runs", iterations);
    size_t place = 0;
    if (launcher)
        TRY(omni_find_program(invocation, launcher, &place));
    invocation->program = place;
    omni_set(&invocation->settings, OMNI_MODE, "causal");
    target_inspect(&series->target, invocation->command.items[place], invocation->settings.product);
    TRY(config_load(invocation, ""));
    for (size_t i = 0; !flag_is_on(series->flags, "--no-defaults") && i < COUNT_OF(on); i++) {
        omni_set_default(&invocation->settings, on[i], "true");
        omni_set_default(&invocation->settings, off[i % COUNT_OF(off)], "false");
    }
    TRY(list_speedups(series));
    series->total_runs = series->iterations * series->speedup_lists.count;
    for (size_t level = 0; level < COUNT_OF(scopes); level++) {
        size_t count = 1;
        while (flag_value(series->flags, scopes[level].flag, count))
            count++;
        series->total_runs *= count;
    }
    invocation->shares_folder = !rank_info_find(&(struct rank_info){0});
    return invocation->shares_folder || series->iterations * series->speedup_lists.count == 1
               ? NULL
               : error_usage(
                     "a rank cannot be run again: put %s-causal -l PROGRAM before the launcher",
                     invocation->settings.product->name);
}

struct error *omni_command_causal(struct omni_invocation *invocation)
{
    SCOPED(flags_free)
    struct flags flags = {.known = {.tables = {causal_flags}, .takes_command = true}};
    TRY(flags_parse(&flags, invocation));
    if (flags.is_done)
        return NULL;
    if (!invocation->command.count)
        return error_usage("name the command to run: %s-causal [OPTIONS] -- COMMAND...",
                           invocation->settings.product->name);
    struct run_series series = {.invocation = invocation, .flags = &flags};
    struct error *error = prepare(&series);
    error = error ? error : run_scopes(&series, 0);
    target_free(&series.target);
    text_vec_free(&series.speedup_lists);
    return error;
}
