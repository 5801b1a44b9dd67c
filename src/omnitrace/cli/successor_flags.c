#include "omnitrace/cli/successor_flags.h"

#include "omnitrace/cli/config.h"
#include "omnitrace/cli/presets/presets.h"
#include "omnitrace/settings/domains.h"

#define USUAL_CPU_HZ "100"

// clang-format off
const struct flag successor_flags[] = {
    HEADING("PRESET"),
    FLAG("--preset", 1, 1, "start from this preset, or from this JSON file; other flags override it"),
    FLAG("--list-presets", 0, 0, "list the presets"),
    FLAG("--explain", 1, 1, "print the settings of this preset"),
    HEADING("DOMAIN"),
    FLAG("--gpu", 0, 1, "poll the GPUs: busy, temp, power, mem_usage, gfx_clock, mem_clock"),
    FLAG("--rocm", 0, 1, "trace the GPUs: hip, hsa, kernel, memory, marker, rccl"),
    FLAG("--cpu", 0, 1, "sample call stacks, so many times a second; by default " USUAL_CPU_HZ),
    FLAG("--parallel", 0, 1, "trace these of mpi, openmp, kokkos, rccl, shmem and ucx; by default the first four"),
    HEADING("EXPORT"),
    FLAG("--export-config", 0, 1, "print the settings as a preset, or save them in this file, and run nothing"),
    HEADING("OUTPUT FORMAT"),
    FLAG("--output-format", 1, MANY, "write only these of rocpd, proto (or pftrace), json and text"),
    HEADING("DEBUG"),
    SETS("--log-level", 1, 1, LOG_LEVEL),
    HEADING("GENERAL"),
    SETS("-L --trace-legacy", 0, TRUTH, TRACE_LEGACY),
    FLAG("-e --env", 1, MANY, "settings or variables, as NAME=VALUE"),
    SETS("--rank-filter-output", 1, MANY, RANK_FILTER_OUTPUT),
    SETS("--rank-filter-logs", 1, MANY, RANK_FILTER_LOGS),
    SETS("--rank-filter-id", 1, 1, RANK_FILTER_ID),
    HEADING("TRACING"),
    SETS("--selected-regions", 1, MANY, SELECTED_REGIONS),
    HEADING("HOST/DEVICE (PROCESS SAMPLING)"),
    SETS("--ai-nics", 1, MANY, SAMPLING_AINICS),
    HEADING("HARDWARE COUNTER"),
    SETS("--spm-events", 1, MANY, ROCM_SPM_EVENTS),
    SETS("--spm-sample-interval", 1, 1, ROCM_SPM_SAMPLE_INTERVAL),
    {0},
};

// The spelling of version 1.5.
#define PRESET_FLAG(name, ...) FLAG("--" name, 0, 0, "the same as --preset=" name),
const struct flag preset_name_flags[] = {HEADING("OLDER PRESET"), BUILT_IN_PRESETS(PRESET_FLAG) {0}};

static const struct {
    const char *names;
    enum omni_key key;
    bool is_in_all;
} runtimes[] = {
    {"mpi mpip", OMNI_USE_MPIP, true}, {"openmp omp ompt", OMNI_USE_OMPT, true},
    {"kokkos kokkosp", OMNI_USE_KOKKOSP, true}, {"rccl rcclp", OMNI_USE_RCCLP, true},
    {"shmem openshmem", OMNI_USE_OPENSHMEM}, {"ucx", OMNI_USE_UCX},
};
// clang-format on

static struct error *apply_formats(const struct flags *flags, struct omni_settings *settings)
{
    static const char flag[] = "--output-format", *const rivals[] = {"--trace", "--profile",
                                                                     "--flat-profile",
                                                                     "--profile-format"};
    if (!flag_values(flags, flag))
        return NULL;
    TRY(flag_check(flags, flag, "rocpd proto pftrace json text txt"));
    for (size_t i = 0; i < COUNT_OF(rivals); i++)
        if (flag_values(flags, rivals[i]))
            return error_usage("%s and %s exclude each other", flag, rivals[i]);
    bool has_json = flag_lists(flags, flag, "json"),
         has_pftrace = flag_lists(flags, flag, "pftrace"),
         has_text = flag_lists(flags, flag, "text") || flag_lists(flags, flag, "txt");
    omni_set_truth(settings, OMNI_USE_ROCPD, flag_lists(flags, flag, "rocpd"));
    omni_set_truth(settings, OMNI_TRACE, has_pftrace || flag_lists(flags, flag, "proto"));
    omni_set_default(settings, OMNI_PERFETTO_FILE, has_pftrace ? "perfetto-trace.pftrace" : NULL);
    omni_set_truth(settings, OMNI_PROFILE, has_json || has_text);
    if (has_json || has_text) {
        omni_set_truth(settings, OMNI_TEXT_OUTPUT, has_text);
        omni_set_truth(settings, OMNI_JSON_OUTPUT, has_json);
        omni_set_truth(settings, OMNI_TREE_OUTPUT, has_json);
    }
    return NULL;
}

// The setting gets the flag's words by their full names, unless a flag of its own has set it.
static struct error *apply_terms(const struct flags *flags, const char *flag,
                                 const struct omni_term *terms, struct omni_settings *settings,
                                 enum omni_key key)
{
    const char *list = flag_value(flags, flag, 0);
    TRY(error_wrap(omni_terms_check(terms, list ? list : ""), "%s", flag));
    SCOPED(text_vec_free) text_vec words = omni_split(list ? list : "", OMNI_NAME_SEPARATORS);
    VEC_EACH (word, words)
        free(EXCHANGE(*word, text_copy(omni_term_find(terms, *word)->name)));
    SCOPED_MEMORY char *full = words_joined(&words, ",");
    omni_set_default(settings, key, words.count ? full : NULL);
    return NULL;
}

static struct error *apply_runtimes(const struct flags *flags, struct omni_settings *settings)
{
    const char *list = flag_value(flags, "--parallel", 0);
    SCOPED(text_vec_free)
    text_vec words = omni_split(list && *list ? list : "all", OMNI_NAME_SEPARATORS);
    VEC_EACH (word, words) {
        bool is_known = false;
        for (size_t i = 0; i < COUNT_OF(runtimes); i++) {
            bool is_named = omni_list_has(runtimes[i].names, *word) ||
                            (runtimes[i].is_in_all && omni_list_has("all", *word));
            if (is_named)
                omni_set_truth(settings, runtimes[i].key, true);
            is_known |= is_named;
        }
        if (!is_known)
            return error_usage(
                "--parallel: '%.60s' is not one of: all mpi openmp kokkos rccl shmem ucx", *word);
    }
    return NULL;
}

static struct error *apply_domains(const struct flags *flags, struct omni_settings *settings)
{
    if (flag_values(flags, "--gpu")) {
        omni_set_truth(settings, OMNI_USE_ROCM_SMI, true);
        omni_set_truth(settings, OMNI_USE_PROCESS_SAMPLING, true);
        TRY(apply_terms(flags, "--gpu", omni_sensors, settings, OMNI_ROCM_SMI_METRICS));
    }
    if (flag_values(flags, "--rocm")) {
        TRY(apply_terms(flags, "--rocm", omni_domains, settings, OMNI_ROCM_DOMAINS));
        omni_set_default(settings, OMNI_ROCM_DOMAINS, omni_default(settings, OMNI_ROCM_DOMAINS));
    }
    if (flag_values(flags, "--cpu")) {
        const char *hz = flag_value(flags, "--cpu", 0);
        char *end = "";
        if (hz && (!(strtod(hz, &end) > 0) || *end))
            return error_usage("--cpu: '%.60s' is not a number of samples a second", hz);
        omni_set_truth(settings, OMNI_USE_SAMPLING, true);
        if (!settings->values[OMNI_SAMPLING_FREQ])
            TRY(error_wrap(config_assign(settings, OMNI_SAMPLING_FREQ, hz ? hz : USUAL_CPU_HZ),
                           "--cpu"));
    }
    return flag_values(flags, "--parallel") ? apply_runtimes(flags, settings) : NULL;
}

static struct error *apply_variables(const struct flags *flags, struct omni_invocation *invocation)
{
    SCOPED(omni_settings_free)
    struct omni_settings found = {.product = invocation->settings.product};
    struct config_reader reader = {.invocation = invocation, .settings = &found, .is_strict = true};
    const char *word;
    for (size_t i = 0; (word = flag_value(flags, "--env", i)); i++) {
        SCOPED_MEMORY char *name = text_copy_part(word, strcspn(word, "="));
        if (!*name || !word[strlen(name)])
            return error_usage("--env: '%.60s' is not of the form NAME=VALUE", word);
        if (text_after(name, found.product->prefix))
            TRY(config_take(&reader, "--env", name, word + strlen(name) + 1));
        else
            setenv(name, word + strlen(name) + 1, true);
    }
    omni_fill_unset(&invocation->settings, &found);
    return NULL;
}

static const char *preset_name(const struct flags *flags)
{
    for (const struct flag *flag = preset_name_flags + 1; flag->names; flag++)
        if (flag_values(flags, flag->names))
            return flag->names + strlen("--");
    return flag_value(flags, "--preset", 0);
}

struct error *successor_flags_apply(const struct flags *flags, struct omni_invocation *invocation)
{
    struct omni_settings *settings = &invocation->settings;
    size_t presets = flag_values(flags, "--preset") != NULL;
    for (const struct flag *flag = preset_name_flags + 1; flag->names; flag++)
        presets += flag_values(flags, flag->names) != NULL;
    if (presets > 1)
        return error_usage("only one preset can be used at a time");
    TRY(apply_formats(flags, settings));
    TRY(apply_domains(flags, settings));
    TRY(apply_variables(flags, invocation));
    if (settings->product->is_successor && flag_values(flags, "--profile-format"))
        omni_set_default(settings, OMNI_PROFILE, "true");
    if (!presets)
        return NULL;
    if (flag_is_on(flags, "--profile"))
        omni_set_default(settings, OMNI_FLAT_PROFILE, "false");
    SCOPED(preset_free) struct preset preset;
    TRY(preset_load(&preset, invocation, preset_name(flags)));
    omni_fill_unset(settings, &preset.settings);
    omni_set_default(settings, OMNI_NEWEST_DEFAULTS, "true");
    return NULL;
}

struct error *successor_flags_answer(struct flags *flags, struct omni_invocation *invocation)
{
    flags->is_done = true;
    if (flag_values(flags, "--list-presets")) {
        presets_print_list(invocation);
        return NULL;
    }
    if (flag_values(flags, "--explain"))
        return preset_explain(invocation, flag_value(flags, "--explain", 0));
    flags->is_done = flag_values(flags, "--export-config");
    if (!flags->is_done)
        return NULL;
    const char *path = flag_value(flags, "--export-config", 0);
    TRY(config_gather(invocation));
    TRY(preset_file_write(invocation, preset_name(flags) ? preset_name(flags) : "custom",
                          path && *path ? path : "-"));
    if (path && *path)
        omni_log(invocation, 0, " The settings are saved in %s", path);
    return NULL;
}
