// omnitrace-run and omnitrace-sample.
#include <unistd.h>

#include "base/files.h"
#include "launch/installation.h"
#include "omnitrace/cli/config.h"
#include "omnitrace/cli/flags.h"
#include "omnitrace/cli/record.h"
#include "omnitrace/cli/successor_flags.h"

// clang-format off
static const struct flag common_flags[] = {
    HEADING("DEBUG"),
    SETS("--monochrome", 0, TRUTH, MONOCHROME),
    SETS("--debug", 0, TRUTH, DEBUG),
    SETS("-v --verbose", 0, 1, VERBOSE),
    HEADING("GENERAL"),
    SETS("-c --config", 0, MANY, CONFIG_FILE),
    FLAG("-o --output", 1, 2, "the folder for all files, and what goes before their names"),
    SETS("-T --trace", 0, TRUTH, TRACE),
    SETS("-P --profile", 0, TRUTH, PROFILE),
    SETS("-F --flat-profile", 0, TRUTH, FLAT_PROFILE),
    FLAG("-H --host", 0, TRUTH, "poll the CPUs and the process"),
    FLAG("-D --device", 0, TRUTH, "poll the GPUs"),
    FLAG("-w --wait", 1, 1, "seconds before tracing and sampling begin"),
    FLAG("-d --duration", 1, 1, "seconds for which they go on"),
    HEADING("TRACING"),
    SETS("--trace-file", 1, 1, PERFETTO_FILE),
    SETS("--trace-buffer-size", 1, 1, PERFETTO_BUFFER_SIZE_KB),
    SETS("--trace-fill-policy", 1, 1, PERFETTO_FILL_POLICY),
    SETS("--trace-wait", 1, 1, TRACE_DELAY),
    SETS("--trace-duration", 1, 1, TRACE_DURATION),
    SETS("--periods --trace-periods", 1, MANY, TRACE_PERIODS),
    SETS("--trace-clock-id", 1, 1, TRACE_PERIOD_CLOCK_ID),
    HEADING("PROFILE"),
    FLAG("--profile-format", 1, 3, "any of text, json and console"),
    FLAG("--profile-diff", 1, 2, "the folder and prefix of a profile to compare with"),
    HEADING("HOST/DEVICE (PROCESS SAMPLING)"),
    SETS("--process-freq", 1, 1, PROCESS_SAMPLING_FREQ),
    SETS("--process-wait", 1, 1, PROCESS_SAMPLING_DELAY),
    SETS("--process-duration", 1, 1, PROCESS_SAMPLING_DURATION),
    SETS("--cpus", 0, MANY, SAMPLING_CPUS),
    SETS("--gpus", 0, MANY, SAMPLING_GPUS),
    HEADING("SAMPLING"),
    SETS("-f --freq --sampling-freq", 1, 1, SAMPLING_FREQ),
    SETS("--sampling-wait", 1, 1, SAMPLING_DELAY),
    SETS("--sampling-duration", 1, 1, SAMPLING_DURATION),
    SETS("-t --tids", 1, MANY, SAMPLING_TIDS),
    FLAG("--cputime --sample-cputime", 0, MANY, "sample by CPU time: rate, delay, threads"),
    FLAG("--realtime --sample-realtime", 0, MANY, "sample by real time: rate, delay, threads"),
    FLAG("--sample-overflow", 0, MANY, "sample by a counter: event, period, threads"),
    HEADING("BACKEND"),
    FLAG("-I --include", 0, MANY, "switch these on: all, mpip, ompt, kokkosp, rcclp, rocm, amd-smi, mutex-locks, rw-locks, spin-locks"),
    FLAG("-E --exclude", 0, MANY, "switch these off"),
    HEADING("HARDWARE COUNTER"),
    SETS("-C --cpu-events", 0, MANY, PAPI_EVENTS),
    SETS("-G --gpu-events", 0, MANY, ROCM_EVENTS),
    HEADING("MISCELLANEOUS"),
    SETS("-i --inlines", 0, TRUTH, SAMPLING_INCLUDE_INLINES),
    FLAG("--hsa-interrupt", 1, 1, "sets HSA_ENABLE_INTERRUPT"),
    {0},
};

static const struct flag run_flags[] = {
    HEADING("SAMPLING"),
    FLAG("-S --sample", 0, 2, "sample call stacks, by cputime or realtime"),
    HEADING("EXECUTION"),
    FLAG("-l --launcher", 1, 1, "the command is a launcher; record from its first word that matches"),
    FLAG("--fork", 0, TRUTH, "the program is always a child"),
    {0},
};

static const struct {
    const char *name;
    enum omni_key key;
} back_ends[] = {
    {"kokkosp", OMNI_USE_KOKKOSP}, {"mpip", OMNI_USE_MPIP}, {"ompt", OMNI_USE_OMPT}, {"rcclp", OMNI_USE_RCCLP},
    {"roctx", OMNI_USE_ROCTX}, {"rocm-smi", OMNI_USE_ROCM_SMI}, {"roctracer", OMNI_USE_ROCTRACER},
    {"rocprofiler", OMNI_USE_ROCPROFILER}, {"mutex-locks", OMNI_TRACE_THREAD_LOCKS},
    {"rw-locks", OMNI_TRACE_THREAD_RW_LOCKS}, {"spin-locks", OMNI_TRACE_THREAD_SPIN_LOCKS},
    {"amd-smi", OMNI_USE_ROCM_SMI}, {"rocm", OMNI_USE_ROCM}, {"rocprofiler-sdk", OMNI_USE_ROCM},
};

// Flags that switch something on, and whose values go to several settings. The last takes the rest.
static const struct {
    const char *flag;
    enum omni_key switched, values[3];
} sequences[] = {
    {"--output", NO_SETTING, {OMNI_OUTPUT_PATH, OMNI_OUTPUT_PREFIX}},
    {"--profile-diff", OMNI_DIFF_OUTPUT, {OMNI_INPUT_PATH, OMNI_INPUT_PREFIX}},
    {"--cputime", OMNI_SAMPLING_CPUTIME, {OMNI_SAMPLING_CPUTIME_FREQ, OMNI_SAMPLING_CPUTIME_DELAY, OMNI_SAMPLING_CPUTIME_TIDS}},
    {"--realtime", OMNI_SAMPLING_REALTIME, {OMNI_SAMPLING_REALTIME_FREQ, OMNI_SAMPLING_REALTIME_DELAY, OMNI_SAMPLING_REALTIME_TIDS}},
    {"--sample-overflow", OMNI_SAMPLING_OVERFLOW, {OMNI_SAMPLING_OVERFLOW_EVENT, OMNI_SAMPLING_OVERFLOW_FREQ, OMNI_SAMPLING_OVERFLOW_TIDS}},
};
// clang-format on

static struct error *apply_sequences(const struct flags *flags, struct omni_settings *settings)
{
    for (size_t i = 0; i < COUNT_OF(sequences); i++) {
        const text_vec *values = flag_values(flags, sequences[i].flag);
        if (values && sequences[i].switched != NO_SETTING)
            omni_set_truth(settings, sequences[i].switched, true);
        for (size_t place = 0; values && place < MIN(values->count, 3); place++) {
            SCOPED_MEMORY char *value =
                words_joined(&(text_vec){.items = values->items + place,
                                         .count = place == 2 ? values->count - place : 1},
                             " ");
            TRY(error_wrap(config_assign(settings, sequences[i].values[place], value), "%s",
                           sequences[i].flag));
        }
    }
    return NULL;
}

static struct error *apply_windows(const struct flags *flags, struct omni_settings *settings)
{
    static const enum omni_key keys[][3] = {
        {OMNI_TRACE_DELAY, OMNI_SAMPLING_DELAY, OMNI_CAUSAL_DELAY},
        {OMNI_TRACE_DURATION, OMNI_SAMPLING_DURATION, OMNI_CAUSAL_DURATION}};
    static const char *const names[] = {"--wait", "--duration"};
    for (size_t i = 0; i < COUNT_OF(keys); i++)
        for (size_t j = 0; flag_values(flags, names[i]) && j < COUNT_OF(*keys); j++)
            if (!settings->values[keys[i][j]])
                TRY(error_wrap(config_assign(settings, keys[i][j], flag_value(flags, names[i], 0)),
                               "%s", names[i]));
    return NULL;
}

static struct error *apply_back_ends(const struct flags *flags, struct omni_settings *settings)
{
    SCOPED_BUFFER(names);
    buffer_print(&names, "all");
    for (size_t i = 0; i < COUNT_OF(back_ends); i++) {
        buffer_print(&names, " %s", back_ends[i].name);
        bool is_excluded =
            flag_lists(flags, "-E", back_ends[i].name) || flag_lists(flags, "-E", "all");
        if (is_excluded || flag_lists(flags, "-I", back_ends[i].name) ||
            flag_lists(flags, "-I", "all"))
            omni_set_truth(settings, back_ends[i].key, !is_excluded);
    }
    TRY(flag_check(flags, "-I", buffer_text(&names)));
    return flag_check(flags, "-E", buffer_text(&names));
}

static struct error *apply_flags(const struct flags *flags, struct omni_settings *settings)
{
    TRY(flag_check(flags, "--profile-format", "text json console"));
    TRY(flag_check(flags, "--sample", "cputime realtime"));
    if (flag_is_on(flags, "-F") && flag_is_on(flags, "-P"))
        return error_usage("-F and -P exclude each other");
    if (flag_is_on(flags, "-F"))
        omni_set_truth(settings, OMNI_PROFILE, true);
    if (flag_values(flags, "--profile-format")) {
        omni_set_truth(settings, OMNI_TEXT_OUTPUT, flag_lists(flags, "--profile-format", "text"));
        omni_set_truth(settings, OMNI_JSON_OUTPUT, flag_lists(flags, "--profile-format", "json"));
        omni_set_truth(settings, OMNI_TREE_OUTPUT, flag_lists(flags, "--profile-format", "json"));
        omni_set_truth(settings, OMNI_COUT_OUTPUT,
                       flag_lists(flags, "--profile-format", "console"));
    }
    if (flag_values(flags, "-S") || flag_values(flags, "--cputime") ||
        flag_values(flags, "--realtime") || flag_values(flags, "--sample-overflow"))
        omni_set_truth(settings, OMNI_USE_SAMPLING, true);
    if (flag_value(flags, "-S", 0)) {
        omni_set_truth(settings, OMNI_SAMPLING_CPUTIME, flag_lists(flags, "-S", "cputime"));
        omni_set_truth(settings, OMNI_SAMPLING_REALTIME, flag_lists(flags, "-S", "realtime"));
    }
    if (flag_values(flags, "-H") || flag_values(flags, "-D")) {
        omni_set_truth(settings, OMNI_USE_PROCESS_SAMPLING,
                       flag_is_on(flags, "-H") || flag_is_on(flags, "-D"));
        omni_set_truth(settings, OMNI_CPU_FREQ_ENABLED, flag_is_on(flags, "-H"));
        omni_set_truth(settings, OMNI_USE_ROCM_SMI, flag_is_on(flags, "-D"));
    }
    if (flag_values(flags, "--hsa-interrupt"))
        setenv("HSA_ENABLE_INTERRUPT", flag_value(flags, "--hsa-interrupt", 0), true);
    TRY(apply_sequences(flags, settings));
    TRY(apply_windows(flags, settings));
    return apply_back_ends(flags, settings);
}

// The launcher is not recorded. The flags reach the command that it starts as variables.
static struct error *run_launcher(struct omni_invocation *invocation, const char *pattern)
{
    size_t place;
    TRY(omni_find_program(invocation, pattern, &place));
    for (enum omni_key key = 0; key < OMNI_KEYS; key++) {
        SCOPED_MEMORY char *variable =
            text_format("%s%s", invocation->settings.product->prefix, omni_table[key].name);
        if (invocation->settings.values[key])
            setenv(variable, invocation->settings.values[key], true);
    }
    SCOPED_MEMORY char *prefix = installation_prefix();
    VEC_RESERVE(invocation->command, invocation->command.count + 2);
    char **at = invocation->command.items + place;
    memmove(at + 2, at, (invocation->command.count - place) * sizeof *at);
    invocation->command.count += 2;
    at[0] = text_format("%s/" OMNI_COMMANDS_FOLDER "/%s-run", prefix,
                        invocation->settings.product->name);
    at[1] = text_copy("--");
    return omni_exec_command(invocation);
}

// Those that flags have set; if it is verbose, all that are set.
static void log_settings(const struct omni_invocation *invocation, const bool *is_by_flag)
{
    const struct omni_settings *settings = &invocation->settings;
    for (enum omni_key key = 0; key < OMNI_KEYS; key++)
        if (settings->values[key] && key != OMNI_NEWEST_DEFAULTS)
            omni_log(invocation, is_by_flag[key] ? 0 : 1, " %s%s=%s", settings->product->prefix,
                     omni_name(settings, key), settings->values[key]);
}

static struct error *run(struct omni_invocation *invocation, bool samples)
{
    struct omni_settings *settings = &invocation->settings;
    bool is_successor = settings->product->is_successor;
    SCOPED(flags_free)
    struct flags flags = {.known = {.tables = {common_flags, samples ? NULL : run_flags,
                                               is_successor ? successor_flags : NULL,
                                               is_successor ? preset_name_flags : NULL},
                                    .takes_settings = true,
                                    .takes_command = true,
                                    .has_topics = is_successor}};
    TRY(flags_parse(&flags, invocation));
    if (flags.is_done)
        return NULL;
    TRY(apply_flags(&flags, settings));
    TRY(successor_flags_apply(&flags, invocation));
    omni_set_default(settings, OMNI_USE_SAMPLING, samples ? "true" : NULL);
    TRY(successor_flags_answer(&flags, invocation));
    if (flags.is_done)
        return NULL;
    if (!invocation->command.count)
        return error_usage("name the command to run: %s-%s [OPTIONS] -- COMMAND...",
                           settings->product->name, invocation->tool);
    if (flag_values(&flags, "--launcher"))
        return run_launcher(invocation, flag_value(&flags, "--launcher", 0));
    bool is_by_flag[OMNI_KEYS];
    for (enum omni_key key = 0; key < OMNI_KEYS; key++)
        is_by_flag[key] = settings->values[key];
    SCOPED(target_free) struct target target;
    target_inspect(&target, invocation->command.items[0], settings->product);
    TRY(config_load(invocation, target.built_in));
    log_settings(invocation, is_by_flag);
    if (!omni_on(settings, OMNI_NEWEST_DEFAULTS))
        omni_set_default(settings, OMNI_MODE, "sampling");
    return omni_record_command(invocation, &target, NULL);
}

struct error *omni_command_run(struct omni_invocation *invocation)
{
    return run(invocation, false);
}

struct error *omni_command_sample(struct omni_invocation *invocation)
{
    return run(invocation, true);
}
