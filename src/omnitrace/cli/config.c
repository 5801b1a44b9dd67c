#include "omnitrace/cli/config.h"

#include <ctype.h>
#include <fnmatch.h>
#include <math.h>
#include <unistd.h>

#include "base/spelling.h"
#include "omnitrace/settings/components.h"

static const char *const old_names[][2] = {{"USE_PERFETTO", "TRACE"},
                                           {"USE_TIMEMORY", "PROFILE"},
                                           {"USE_THREAD_SAMPLING", "USE_PROCESS_SAMPLING"},
                                           {"ROCM_SMI_DEVICES", "SAMPLING_GPUS"},
                                           {"OUTPUT_FILE", "PERFETTO_FILE"}};

// Settings of Omnitrace's and timemory's internals, which are accepted in silence.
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
    "ROCM_PATH ROCTRACER_DISCARD_INVALID USE_ROCTRACER_CLOCK_SKEW INSTRUMENTATION_INTERVAL";

static const char *const choices[OMNI_KEYS] = {
    [OMNI_MODE] = "trace sampling causal coverage",
    [OMNI_PERFETTO_FILL_POLICY] = "discard ring_buffer fill",
    [OMNI_PERFETTO_BACKEND] = "inprocess system all",
    [OMNI_CAUSAL_MODE] = "function func line",
    [OMNI_CAUSAL_BACKEND] = "auto perf timer",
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
    enum omni_key key = 0;
    while (key < OMNI_KEYS && !text_equal(omni_table[key].name, plain))
        key++;
    return key;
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
                                  const char *name, const char *plain)
{
    struct nearest nearest = {.typed = plain};
    for (size_t key = 0; key < OMNI_KEYS; key++)
        nearest_consider(&nearest, omni_table[key].name);
    const char *prefix = reader->invocation->settings.product->prefix;
    if (reader->is_strict && (!reader->settings->values[OMNI_STRICT_CONFIG] ||
                              omni_on(reader->settings, OMNI_STRICT_CONFIG)))
        return error_usage("%s: unknown setting %.60s; did you mean %s%s?", origin, name, prefix,
                           nearest.name);
    omni_warn(reader->invocation, "%s: %.60s is not a setting, and is ignored; did you mean %s%s?",
              origin, name, prefix, nearest.name);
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
        return is_internal(plain) ? NULL : take_unknown(reader, origin, name, plain);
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

// Gives `upper` the values of `lower` for the settings that it lacks.
static void fill_unset(struct omni_settings *upper, const struct omni_settings *lower)
{
    for (enum omni_key key = 0; key < OMNI_KEYS; key++)
        omni_set_default(upper, key, lower->values[key]);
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
            fill_unset(&invocation->settings, &found);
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
    fill_unset(&invocation->settings, &found);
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
    fill_unset(&invocation->settings, &found);
    return NULL;
}

static void warn_of_unsupported(const struct omni_invocation *invocation)
{
    const struct omni_settings *settings = &invocation->settings;
    for (enum omni_key key = 0; key < OMNI_KEYS; key++) {
        const struct omni_setting *setting = &omni_table[key];
        bool is_default = setting->type == OMNI_TYPE_BOOL
                              ? omni_on(settings, key) == omni_truth(setting->default_value)
                              : omni_is(settings, key, setting->default_value);
        if (!is_default && omni_list_has(setting->categories, "lacking"))
            omni_warn(invocation, "%s%s has no effect: %s", settings->product->prefix,
                      setting->name, setting->description);
    }
    SCOPED(text_vec_free)
    text_vec ids = omni_split(omni_text(settings, OMNI_TIMEMORY_COMPONENTS), OMNI_NAME_SEPARATORS);
    VEC_EACH (id, ids)
        if (!component_find(*id))
            omni_warn(invocation, "%sTIMEMORY_COMPONENTS: %s is not available, and is left out",
                      settings->product->prefix, *id);
    if (strcasestr(omni_text(settings, OMNI_TRACE_PERIOD_CLOCK_ID), "cputime") ||
        omni_is(settings, OMNI_TRACE_PERIOD_CLOCK_ID, "2") ||
        strcasestr(omni_text(settings, OMNI_TRACE_PERIODS), "cputime"))
        omni_warn(invocation,
                  "%sTRACE_PERIOD_CLOCK_ID: windows go by elapsed time, not by CPU time",
                  settings->product->prefix);
}

struct error *config_load(struct omni_invocation *invocation, const char *built_in)
{
    struct omni_settings *settings = &invocation->settings;
    TRY(load_environment(invocation));
    TRY(load_built_in(invocation, built_in));
    // Omnitrace couples these two before it reads any file.
    bool wants_profile = settings->values[OMNI_PROFILE] && omni_on(settings, OMNI_PROFILE),
         declines_trace = settings->values[OMNI_TRACE] && !omni_on(settings, OMNI_TRACE);
    TRY(load_files(invocation));
    omni_set_default(settings, OMNI_TRACE, wants_profile ? "false" : NULL);
    omni_set_default(settings, OMNI_PROFILE, declines_trace ? "true" : NULL);
    SCOPED_MEMORY char *folder = text_format("%s-%%tag%%-output", settings->product->name);
    if (!*omni_text(settings, OMNI_OUTPUT_PATH))
        omni_set(settings, OMNI_OUTPUT_PATH, folder);
    if (*omni_text(settings, OMNI_ENABLE_CATEGORIES) &&
        *omni_text(settings, OMNI_DISABLE_CATEGORIES))
        return error_usage("%sENABLE_CATEGORIES and %sDISABLE_CATEGORIES cannot both be set",
                           settings->product->prefix, settings->product->prefix);
    warn_of_unsupported(invocation);
    omni_period_vec periods = {0};
    struct error *error = omni_periods_read(settings, &periods);
    VEC_FREE(periods);
    return error;
}

void config_resolve(struct omni_settings *settings)
{
    static const enum omni_key timelines[] = {OMNI_TRACE, OMNI_PROFILE, OMNI_USE_SAMPLING,
                                              OMNI_USE_PROCESS_SAMPLING};
    if (omni_on(settings, OMNI_USE_CAUSAL))
        omni_set(settings, OMNI_MODE, "causal");
    bool is_causal = omni_is(settings, OMNI_MODE, "causal"),
         is_coverage = omni_is(settings, OMNI_MODE, "coverage");
    omni_set_default(settings, OMNI_USE_SAMPLING,
                     omni_is(settings, OMNI_MODE, "sampling") ? "true" : NULL);
    omni_set_default(settings, OMNI_USE_CODE_COVERAGE, is_coverage ? "true" : NULL);
    omni_set(settings, OMNI_USE_CAUSAL, is_causal ? "true" : "false");
    for (size_t i = 0; (is_causal || is_coverage) && i < COUNT_OF(timelines); i++)
        omni_set(settings, timelines[i], "false");
}
