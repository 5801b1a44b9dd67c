#include "omnitrace/cli/config.h"

#include <ctype.h>
#include <fnmatch.h>
#include <math.h>
#include <unistd.h>

#include "base/spelling.h"
#include "omnitrace/cli/implications.h"
#include "omnitrace/cli/rank_filter.h"
#include "omnitrace/settings/components.h"
#include "omnitrace/settings/domains.h"

static const char *const old_names[][2] = {{"USE_PERFETTO", "TRACE"},
                                           {"USE_TIMEMORY", "PROFILE"},
                                           {"USE_THREAD_SAMPLING", "USE_PROCESS_SAMPLING"},
                                           {"ROCM_SMI_DEVICES", "SAMPLING_GPUS"},
                                           {"AMD_SMI_DEVICES", "SAMPLING_GPUS"},
                                           {"USE_TRACE", "TRACE"},
                                           {"OUTPUT_FILE", "PERFETTO_FILE"}};
static const char *const synonyms[][2] = {
    {"USE_SHMEM", "USE_OPENSHMEM"},
    {"CPU_FREQ", "CPU_FREQ_ENABLED"},
    {"SAMPLING_PROCESS_DURATION", "PROCESS_SAMPLING_DURATION"}};

// Settings of Omnitrace's and timemory's internals, which are accepted and ignored.
static const char internal_names[] =
    "*COMPONENTS AUTO_OUTPUT PLOT_OUTPUT FLAMEGRAPH_OUTPUT ADD_SECONDARY BANNER CRAYPAT "
    "CTEST_NOTES DESTRUCTOR_REPORT "
    "INSTRUCTION_ROOFLINE MAX_THREAD_BOOKMARKS PAPI_ATTACH PYTHON_EXE SEPARATOR_FREQ "
    "STACK_CLEARING TARGET_PID THROTTLE_* "
    "ALLOW_SIGNAL_HANDLER *_ALL_SIGNALS ERT_* DART_* MPI_* UPCXX_* ROOFLINE_* CUDA_* NVTX_* "
    "CUPTI_* DEBUG_* VERBOSE_* "
    "CI_TIMEOUT* SIGNAL_* SETTINGS_DESC* PRELOAD ROOT ROOT_PROCESS PATH LIBRARY DL_LIBRARY "
    "USER_LIBRARY DL_DEBUG LAUNCHER "
    "INSTRUMENT_MODE INIT_TOOLING PRINT_ENV LOG_COUNT NUM_THREADS RECYCLE_TIDS USE_MPI "
    "CAUSAL_DEBUG CAUSAL_VERBOSE "
    "CAUSAL_SCALE_EXPERIMENT_TIME_BY_SPEEDUP IGNORE_DYNINST_TRAMPOLINE PERFETTO_BACKEND_SYSTEM "
    "RCCL_LIBRARY RCCLP_COMM_DATA "
    "ROCM_PATH ROCTRACER_DISCARD_INVALID USE_ROCTRACER_CLOCK_SKEW INSTRUMENTATION_INTERVAL "
    "SCRIPT_PATH SCRIPT_DIR TRACE_CACHED DATABASE_DIR OUTPUT_USE_CURRENT_TIME "
    "REATTACH_ADD_SESSION_ID SAMPLING_KEEP_DYNINST_SUFFIX PAPI_NET_REFRESH_LATENCY";

static const char *const choices[OMNI_KEYS] = {
    [OMNI_MODE] = "trace sampling causal coverage",
    [OMNI_PERFETTO_FILL_POLICY] = "discard ring_buffer fill",
    [OMNI_PERFETTO_BACKEND] = "inprocess system all",
    [OMNI_CAUSAL_MODE] = "function func line",
    [OMNI_CAUSAL_BACKEND] = "auto perf timer",
    [OMNI_LOG_LEVEL] = "trace debug info warn warning err error critical off",
    [OMNI_SAMPLING_TIMER] = "cputime realtime",
};

static char *plain_name(const char *written)
{
    char *name = text_copy(written);
    for (char *at = name; *at; at++)
        *at = (char)(*at == '-' ? '_' : toupper((unsigned char)*at));
    for (size_t i = 0; i < COUNT_OF(omni_products); i++) {
        const char *rest = text_after(name, omni_products[i].prefix);
        if (rest)
            memmove(name, rest, strlen(rest) + 1);
    }
    return name;
}

enum omni_key config_key(const char *name)
{
    SCOPED_MEMORY char *plain = plain_name(name);
    for (size_t i = 0; i < COUNT_OF(synonyms); i++)
        if (text_equal(plain, synonyms[i][0]))
            return omni_key_named(synonyms[i][1]);
    return omni_key_named(plain);
}

bool config_filters_operations(const char *name)
{
    SCOPED_MEMORY char *plain = plain_name(name);
    return fnmatch("ROCM_*_OPERATIONS?(_EXCLUDE|_ANNOTATE_BACKTRACE)", plain, FNM_EXTMATCH) == 0;
}

static struct error *check_list(enum omni_key key, const char *value)
{
    SCOPED(text_vec_free) text_vec words = omni_split(value, OMNI_NAME_SEPARATORS);
    VEC_EACH (word, words)
        if (key == OMNI_CPU_METRICS && !omni_list_has(OMNI_CPU_METRICS_WORDS, *word))
            return error_usage("'%.60s' is not one of: " OMNI_CPU_METRICS_WORDS, *word);
    return key == OMNI_ROCM_DOMAINS                          ? omni_terms_check(omni_domains, value)
           : config_filters_operations(omni_table[key].name) ? omni_operations_check(value)
                                                             : NULL;
}

static bool is_number(const char *text, bool whole)
{
    char *end;
    double number = strtod(text, &end);
    return end != text && !*end && fabs(number) < 1e18 && (!whole || number == floor(number));
}

struct error *config_assign(struct omni_settings *settings, enum omni_key key, const char *value)
{
    enum omni_type type = omni_table[key].type;
    id_vec ids = {0};
    bool has_ids = type != OMNI_TYPE_IDS || omni_list_has("all on none off", value) ||
                   omni_ids_expand(value, 1, &ids);
    VEC_FREE(ids);
    if (!has_ids)
        return error_usage("'%.60s' is not a list of numbers and ranges, such as 0,2-4", value);
    if ((type == OMNI_TYPE_INT || type == OMNI_TYPE_REAL) && *value &&
        !is_number(value, type == OMNI_TYPE_INT))
        return error_usage("'%.60s' is not a %snumber", value,
                           type == OMNI_TYPE_INT ? "whole " : "");
    if (choices[key] && *value && !omni_list_has(choices[key], value))
        return error_usage("'%.60s' is not one of: %s", value, choices[key]);
    TRY(check_list(key, value));
    bool needs_value = type == OMNI_TYPE_INT || type == OMNI_TYPE_REAL || choices[key] ||
                       key == OMNI_TIMING_UNITS || key == OMNI_MEMORY_UNITS;
    omni_set(settings, key, *value || !needs_value ? value : NULL);
    bool has_unit = (key != OMNI_TIMING_UNITS && key != OMNI_MEMORY_UNITS) ||
                    unit_of(settings, key == OMNI_TIMING_UNITS ? UNIT_TIME : UNIT_MEMORY).name;
    return has_unit ? NULL
                    : error_usage("'%.60s' is no unit %s", value, omni_table[key].description);
}

static bool is_internal(const char *name)
{
    SCOPED(text_vec_free) text_vec shapes = omni_split(internal_names, " ");
    VEC_EACH (shape, shapes)
        if (fnmatch(*shape, name, 0) == 0)
            return true;
    SCOPED_MEMORY char *component = text_copy_part(name, excess(strlen(name), strlen("_ENABLED")));
    return fnmatch("*_ENABLED", name, 0) == 0 && component_find(component);
}

static struct error *take_unknown(struct config_reader *reader, const char *origin,
                                  const char *name, const char *plain, const char *value)
{
    if (config_filters_operations(plain)) {
        if (*value)
            omni_warn(reader->invocation, "%s: %.80s has no effect: %s", origin, name,
                      strstr(plain, "_BACKTRACE") ? "calls carry no stack"
                                                  : "kymo has no filter for that domain");
        return NULL;
    }
    if (is_internal(plain)) {
        // setup-env.sh sets ROOT.
        if (!text_equal(plain, "ROOT"))
            omni_log_needless(reader->invocation, plain);
        return NULL;
    }
    struct nearest nearest = {.typed = plain};
    for (enum omni_key key = 0; key < OMNI_KEYS; key++)
        nearest_consider(&nearest, omni_name(&reader->invocation->settings, key));
    const char *prefix = reader->invocation->settings.product->prefix;
    SCOPED_MEMORY char *hint = nearest_is_likely(&nearest)
                                   ? text_format("; did you mean %s%s?", prefix, nearest.name)
                                   : text_copy("");
    if (reader->is_strict && (!reader->settings->values[OMNI_STRICT_CONFIG] ||
                              omni_on(reader->settings, OMNI_STRICT_CONFIG)))
        return error_usage("%s: unknown setting %.60s%s", origin, name, hint);
    omni_warn(reader->invocation, "%s: %.60s is not a setting, and is ignored%s", origin, name,
              hint);
    return NULL;
}

struct error *config_take(struct config_reader *reader, const char *origin, const char *name,
                          const char *value)
{
    SCOPED_MEMORY char *plain = plain_name(name);
    enum omni_key key = config_key(plain);
    for (size_t i = 0; i < COUNT_OF(old_names); i++) {
        if (!text_equal(plain, old_names[i][0]))
            continue;
        omni_log(reader->invocation, 0, " %s: %s is deprecated; its name is now %s%s", origin, name,
                 reader->invocation->settings.product->prefix, old_names[i][1]);
        if (reader->settings->values[key = config_key(old_names[i][1])])
            return NULL;
    }
    if (key == OMNI_KEYS)
        return take_unknown(reader, origin, name, plain, value);
    if (omni_table[key].type == OMNI_TYPE_BOOL && *value && !is_number(value, false) &&
        !omni_list_has(OMNI_FALSE_WORDS " " OMNI_TRUE_WORDS, value))
        omni_warn(reader->invocation,
                  "%s: %s: '%.60s' is neither true nor false, and counts as true", origin, name,
                  value);
    unsigned file = (unsigned)reader->files.count;
    if (file && reader->set_in_file[key] == file && key != OMNI_CONFIG_FILE &&
        !text_equal(omni_text(reader->settings, key), value))
        omni_warn(reader->invocation, "%s: %s is set twice in this file; the later value holds",
                  origin, name);
    reader->set_in_file[key] = file;
    return file && key == OMNI_CONFIG_FILE
               ? error_wrap(config_read_files(reader, value), "%s", origin)
               : error_wrap(config_assign(reader->settings, key, value), "%s: %s", origin, name);
}

void config_reader_free(struct config_reader *reader)
{
    text_vec_free(&reader->files);
    text_vec_free(&reader->variables);
}

static struct error *take_assignment(struct config_reader *reader, const char *origin,
                                     const char *assignment)
{
    SCOPED_MEMORY char *name = text_copy_part(assignment, strcspn(assignment, "="));
    return assignment[strlen(name)]
               ? config_take(reader, origin, name, assignment + strlen(name) + 1)
               : NULL;
}

// Variables with the other product's prefix count too, at a lower precedence.
static struct error *load_environment(struct omni_invocation *invocation)
{
    const struct omni_product *own = invocation->settings.product,
                              *const products[] = {own, &omni_products[own == omni_products]};
    for (size_t i = 0; i < COUNT_OF(products); i++) {
        SCOPED(omni_settings_free) struct omni_settings found = {.product = own};
        struct config_reader reader = {.invocation = invocation, .settings = &found};
        for (char **entry = environ; *entry; entry++)
            if (text_after(*entry, products[i]->prefix))
                TRY(take_assignment(&reader, "the environment", *entry));
        if (omni_on(&found, OMNI_SUPPRESS_PARSING) ||
            omni_on(&invocation->settings, OMNI_SUPPRESS_PARSING))
            omni_set_default(&invocation->settings, OMNI_CONFIG_FILE,
                             found.values[OMNI_CONFIG_FILE]);
        else
            omni_fill_unset(&invocation->settings, &found);
    }
    return NULL;
}

static struct error *load_built_in(struct omni_invocation *invocation, const char *built_in)
{
    SCOPED(omni_settings_free)
    struct omni_settings found = {.product = invocation->settings.product};
    SCOPED(text_vec_free) text_vec lines = omni_split(built_in, "\n");
    VEC_EACH (line, lines)
        if (text_after(*line, BUILT_IN_MARK) && strchr(*line, ' '))
            TRY(take_assignment(
                &(struct config_reader){.invocation = invocation, .settings = &found}, "the binary",
                strchr(*line, ' ') + 1));
    omni_fill_unset(&invocation->settings, &found);
    return NULL;
}

static struct error *load_files(struct omni_invocation *invocation)
{
    const struct omni_product *product = invocation->settings.product;
    const char *home = getenv("HOME"), *const stems[] = {product->name, product->config_key};
    SCOPED(omni_settings_free) struct omni_settings found = {.product = product};
    SCOPED(config_reader_free)
    struct config_reader reader = {.invocation = invocation,
                                   .settings = &found,
                                   .is_strict = omni_on(&invocation->settings, OMNI_STRICT_CONFIG)};
    if (omni_on(&invocation->settings, OMNI_SUPPRESS_CONFIG))
        return NULL;
    TRY(config_read_files(&reader, omni_text(&invocation->settings, OMNI_CONFIG_FILE)));
    for (size_t i = 0;
         home && !invocation->settings.values[OMNI_CONFIG_FILE] && i < 2 * COUNT_OF(stems); i++) {
        SCOPED_MEMORY char *path =
            text_format("%s/.%s.%s", home, stems[i / 2], i % 2 ? "json" : "cfg");
        if (access(path, F_OK) == 0)
            TRY(config_read_files(&reader, path));
    }
    omni_fill_unset(&invocation->settings, &found);
    return NULL;
}

static bool is_set_to(const struct omni_settings *settings, enum omni_key key, bool value)
{
    return settings->values[key] && omni_on(settings, key) == value;
}

// Omnitrace writes a trace or else a profile, going by the settings that come before any file. So
// did version 0.1 of its successor, whose scripts look for those files. Whoever asks for rocpd
// knows a later version, which writes only what is asked for.
static void choose_formats(struct omni_settings *settings, bool wants_profile, bool declines_trace)
{
    if (omni_on(settings, OMNI_TRACE_LEGACY))
        omni_set_default(settings, OMNI_TRACE, "true");
    if (settings->product->is_successor &&
        (is_set_to(settings, OMNI_USE_ROCPD, true) || omni_on(settings, OMNI_NEWEST_DEFAULTS)))
        return;
    if (wants_profile || settings->product->is_successor)
        omni_set_default(settings, OMNI_TRACE, wants_profile ? "false" : "true");
    omni_set_default(settings, OMNI_PROFILE, declines_trace ? "true" : NULL);
}

struct error *config_gather(struct omni_invocation *invocation)
{
    TRY(load_environment(invocation));
    return load_files(invocation);
}

struct error *config_load(struct omni_invocation *invocation, const char *built_in)
{
    struct omni_settings *settings = &invocation->settings;
    TRY(load_environment(invocation));
    TRY(load_built_in(invocation, built_in));
    bool wants_profile = is_set_to(settings, OMNI_PROFILE, true),
         declines_trace = is_set_to(settings, OMNI_TRACE, false);
    TRY(load_files(invocation));
    invocation->is_muted = !rank_filter_lets_log(settings);
    choose_formats(settings, wants_profile, declines_trace);
    SCOPED_MEMORY char *folder = text_format("%s-%%tag%%-output", settings->product->name);
    if (!*omni_text(settings, OMNI_OUTPUT_PATH))
        omni_set(settings, OMNI_OUTPUT_PATH,
                 invocation->usual_folder ? invocation->usual_folder : folder);
    if (*omni_text(settings, OMNI_ENABLE_CATEGORIES) &&
        *omni_text(settings, OMNI_DISABLE_CATEGORIES))
        return error_usage("%sENABLE_CATEGORIES and %sDISABLE_CATEGORIES cannot both be set",
                           settings->product->prefix, settings->product->prefix);
    implications_warn(invocation);
    omni_period_vec periods = {0};
    struct error *error = omni_periods_read(settings, &periods);
    VEC_FREE(periods);
    return error;
}
