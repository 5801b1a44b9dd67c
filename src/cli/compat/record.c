#include "cli/compat/record.h"

#include <inttypes.h>
#include <math.h>
#include <unistd.h>

#include "base/files.h"
#include "base/units.h"
#include "cli/compat/config.h"
#include "cli/compat/deliver.h"
#include "cli/compat/paths.h"
#include "cli/results.h"
#include "export/omnitrace/components.h"
#include "recorder/counters.h"

// So long after the last window, regions that began in it are cut.
#define WINDOW_GRACE_NS (60 * NS_PER_S)
#define SCOPE_SEPARATORS "\t;\"'"
#define ADD_FLAG(flags, ...) VEC_PUSH(*(flags), text_format(__VA_ARGS__))

static const char *truth(bool value)
{
    return value ? "true" : "false";
}

static double positive_or(const struct omni_settings *settings, enum omni_key key, double otherwise)
{
    return omni_number(settings, key) > 0 ? omni_number(settings, key) : otherwise;
}

// NULL after a warning, if this machine cannot count it.
static char *usable_counter(const struct job *job, enum omni_key key, const char *event)
{
    struct settings probe = {
        .counters = counter_from_papi(event), .metrics = "", .sampling_event = ""};
    struct error *error = counters_choose(&probe, &(struct agent_options){0});
    if (!error)
        return probe.counters;
    job_warn(job, "%s%s: %s is left out: %s", job->settings.brand->prefix, omni_table[key].name,
             event, error->message);
    error_free(error);
    free(probe.counters);
    return NULL;
}

static void add_sampling(struct job *job, text_vec *flags)
{
    static const enum omni_key signals[] = {
        OMNI_SAMPLING_OVERFLOW_SIGNAL, OMNI_SAMPLING_REALTIME_SIGNAL, OMNI_SAMPLING_CPUTIME_SIGNAL};
    struct omni_settings *settings = &job->settings;
    bool is_on = omni_on(settings, OMNI_USE_SAMPLING),
         has_realtime = omni_on(settings, OMNI_SAMPLING_REALTIME);
    double general_hz = omni_number(settings, OMNI_SAMPLING_FREQ),
           hz = fmax(!has_realtime || omni_on(settings, OMNI_SAMPLING_CPUTIME)
                         ? positive_or(settings, OMNI_SAMPLING_CPUTIME_FREQ, general_hz)
                         : 0,
                     has_realtime ? positive_or(settings, OMNI_SAMPLING_REALTIME_FREQ, general_hz)
                                  : 0);
    if (is_on && hz > 10000)
        job_warn(job, "%sSAMPLING_FREQ: at most 10000 samples a second are taken",
                 settings->brand->prefix);
    ADD_FLAG(flags, "--sampling-freq=%.0f", is_on ? fmin(fmax(hz, 1), 10000) : 0);
    ADD_FLAG(flags, "--blocked-time=%s", truth(has_realtime));
    for (size_t i = 0; i < COUNT_OF(signals); i++)
        if (!omni_is(settings, signals[i], omni_table[signals[i]].default_value))
            ADD_FLAG(flags, "--sampling-signal=%s", omni_text(settings, signals[i]));
    SCOPED_MEMORY char *event =
        is_on && omni_on(settings, OMNI_SAMPLING_OVERFLOW)
            ? usable_counter(job, OMNI_SAMPLING_OVERFLOW_EVENT,
                             omni_text(settings, OMNI_SAMPLING_OVERFLOW_EVENT))
            : NULL;
    double period = positive_or(settings, OMNI_SAMPLING_OVERFLOW_FREQ, general_hz);
    if (!event) {
        omni_set(settings, OMNI_SAMPLING_OVERFLOW, "false");
        return;
    }
    // For a clock, Omnitrace takes it as a rate.
    ADD_FLAG(flags, "--sampling-event=%s", event);
    ADD_FLAG(
        flags, "--sampling-period=%.0f",
        fmax(text_ends_with(event, "-clock") ? 1e9 / fmin(fmax(period, 1), 10000) : period, 1));
}

static void add_measurements(struct job *job, text_vec *flags)
{
    struct omni_settings *settings = &job->settings;
    SCOPED(text_vec_free)
    text_vec events = omni_split(omni_text(settings, OMNI_PAPI_EVENTS), OMNI_LIST_SEPARATORS),
             usable = {0}, counters = {0}, metrics = {0};
    VEC_EACH (event, events) {
        char *counter = usable_counter(job, OMNI_PAPI_EVENTS, *event);
        if (!counter)
            continue;
        VEC_PUSH(usable, text_copy(*event));
        VEC_PUSH(counters, counter);
    }
    SCOPED_MEMORY char *kept = words_joined(&usable, " "),
                       *counter_list = words_joined(&counters, ",");
    omni_set(settings, OMNI_PAPI_EVENTS, kept);
    SCOPED(series_free)
    series_vec series =
        omni_on(settings, OMNI_PROFILE) ? series_choose(settings, FROM_REGIONS) : (series_vec){0};
    bool polls =
        omni_on(settings, OMNI_USE_PROCESS_SAMPLING) || omni_on(settings, OMNI_USE_SAMPLING);
    VEC_EACH (one, series) {
        polls |= one->component->way >= BY_CHANGE;
        if (*one->component->metric)
            VEC_PUSH(metrics, text_copy(one->component->metric));
    }
    SCOPED_MEMORY char *metric_list = words_joined(&metrics, ",");
    ADD_FLAG(flags, "--counters=%s", counter_list);
    ADD_FLAG(flags, "--metrics=%s", metric_list);
    ADD_FLAG(flags, "--process-sampling-freq=%.0f",
             polls ? fmin(fmax(positive_or(settings, OMNI_PROCESS_SAMPLING_FREQ,
                                           fmin(omni_number(settings, OMNI_SAMPLING_FREQ), 100)),
                               1),
                          1000)
                   : 0);
}

static void add_devices(struct omni_settings *settings, text_vec *flags)
{
    SCOPED(text_vec_free)
    text_vec events = omni_split(
        omni_on(settings, OMNI_USE_ROCPROFILER) ? omni_text(settings, OMNI_ROCM_EVENTS) : "",
        OMNI_LIST_SEPARATORS);
    VEC_EACH (event, events)
        (*event)[strcspn(*event, ":")] = '\0';
    SCOPED_MEMORY char *counters = words_joined(&events, ",");
    SCOPED_BUFFER(devices);
    id_vec ids = {0};
    bool is_list = omni_ids_expand(omni_text(settings, OMNI_SAMPLING_GPUS), 1, &ids);
    VEC_EACH (id, ids)
        buffer_print(&devices, "%s%u", devices.count ? "," : "", *id);
    VEC_FREE(ids);
    bool polls = omni_on(settings, OMNI_USE_ROCM_SMI) &&
                 omni_on(settings, OMNI_USE_PROCESS_SAMPLING) &&
                 (is_list || omni_ids_have(omni_text(settings, OMNI_SAMPLING_GPUS), 0));
    ADD_FLAG(flags, "--gpu-devices=%s",
             !polls          ? "none"
             : devices.count ? buffer_text(&devices)
                             : "auto");
    ADD_FLAG(flags, "--gpu-counters=%s", counters);
    ADD_FLAG(flags, "--gpu-hsa=%s",
             truth(omni_on(settings, OMNI_ROCTRACER_HSA_API) ||
                   omni_on(settings, OMNI_ROCTRACER_HSA_ACTIVITY)));
    ADD_FLAG(flags, "--gpu=%s",
             truth(omni_on(settings, OMNI_USE_ROCTRACER) || omni_on(settings, OMNI_USE_ROCTX) ||
                   omni_on(settings, OMNI_USE_RCCLP) || polls));
    if (!omni_on(settings, OMNI_USE_ROCTRACER)) {
        omni_set(settings, OMNI_ROCTRACER_HIP_API, "false");
        omni_set(settings, OMNI_ROCTRACER_HIP_ACTIVITY, "false");
    }
}

// The exporter keeps to the windows. Where no sampler needs the time around them, it is not even
// recorded.
static void add_window(const struct omni_settings *settings, text_vec *flags)
{
    omni_period_vec periods = {0};
    error_free(omni_periods_read(settings, &periods));
    uint64_t end_ns = omni_periods_end_ns(&periods), delay_ns = periods.items->delay_ns;
    VEC_FREE(periods);
    if (omni_on(settings, OMNI_USE_SAMPLING)) {
        uint64_t sampling_ns = omni_ns(settings, OMNI_SAMPLING_DURATION);
        end_ns = sampling_ns ? MAX(end_ns, omni_ns(settings, OMNI_SAMPLING_DELAY) + sampling_ns)
                             : UINT64_MAX;
        delay_ns = 0;
    }
    ADD_FLAG(flags, "--delay=%" PRIu64 "us", delay_ns / NS_PER_US);
    ADD_FLAG(flags, "--duration=%" PRIu64 "us",
             end_ns > UINT64_MAX / 32 ? 0 : (end_ns - delay_ns + WINDOW_GRACE_NS) / NS_PER_US);
}

static void add_patterns(const struct job *job, text_vec *flags, const char *flag,
                         enum omni_key key, const char *ending)
{
    SCOPED(text_vec_free)
    text_vec items = omni_split(omni_text(&job->settings, key), SCOPE_SEPARATORS);
    VEC_EACH (item, items) {
        bool is_main = (key == OMNI_CAUSAL_BINARY_SCOPE || key == OMNI_CAUSAL_BINARY_EXCLUDE) &&
                       (text_equal(*item, "MAIN") || text_equal(*item, "%MAIN%"));
        SCOPED_MEMORY char *found = is_main ? path_search(job->command.items[job->program]) : NULL,
                           *program = found ? realpath(found, NULL) : NULL;
        SCOPED_BUFFER(literal);
        for (const char *at = program ? text_base_name(program) : ""; *at; at++)
            buffer_print(&literal, "%s%c", strchr(".[]()*+?{}|^$\\", *at) ? "\\" : "", *at);
        ADD_FLAG(flags, is_main ? "%s=^%s$%s" : "%s=(%s)%s", flag,
                 is_main ? buffer_text(&literal) : *item, ending);
    }
}

static void add_experiments(struct job *job, text_vec *flags)
{
    const struct omni_settings *settings = &job->settings;
    SCOPED_MEMORY char *all =
        text_format("%1$.0f-100:%1$.0f",
                    fmin(fmax(omni_number(settings, OMNI_CAUSAL_SPEEDUP_DIVISIONS), 1), 100));
    const char *fixed = omni_text(settings, OMNI_CAUSAL_FIXED_SPEEDUP);
    SCOPED_BUFFER(pool);
    id_vec speedups = {0};
    bool has_zero = !omni_ids_expand(*fixed ? fixed : all, SPEEDUP_STEP, &speedups) || !*fixed;
    VEC_EACH (speedup, speedups) {
        has_zero |= !*speedup;
        if (*speedup)
            buffer_print(&pool, "%u,", *speedup);
    }
    VEC_FREE(speedups);
    if (pool.count)
        ADD_FLAG(flags, "--speedups=%s", buffer_text(&pool));
    ADD_FLAG(flags, "--baseline=%s", !pool.count ? "always" : has_zero ? "auto" : "never");
    ADD_FLAG(flags, "--causal-mode=%s",
             omni_is(settings, OMNI_CAUSAL_MODE, "line") ? "line" : "function");
    ADD_FLAG(flags, "--sampling-trigger=%s", omni_text(settings, OMNI_CAUSAL_BACKEND));
    ADD_FLAG(flags, "--end-to-end=%s", truth(omni_on(settings, OMNI_CAUSAL_END_TO_END)));
    ADD_FLAG(flags, "--delay=%" PRIu64 "us", omni_ns(settings, OMNI_CAUSAL_DELAY) / NS_PER_US);
    ADD_FLAG(flags, "--duration=%" PRIu64 "us",
             omni_ns(settings, OMNI_CAUSAL_DURATION) / NS_PER_US);
    // kymo takes what any pattern for a module names, so the narrower scope stands for both.
    bool has_sources = *omni_text(settings, OMNI_CAUSAL_SOURCE_SCOPE);
    add_patterns(job, flags, "-MR",
                 has_sources ? OMNI_CAUSAL_SOURCE_SCOPE : OMNI_CAUSAL_BINARY_SCOPE,
                 has_sources ? "$" : "");
    add_patterns(job, flags, "-ME", OMNI_CAUSAL_BINARY_EXCLUDE, "");
    add_patterns(job, flags, "-ME", OMNI_CAUSAL_SOURCE_EXCLUDE, "$");
    add_patterns(job, flags, "-R", OMNI_CAUSAL_FUNCTION_SCOPE, "");
    add_patterns(job, flags, "-E", OMNI_CAUSAL_FUNCTION_EXCLUDE, "");
    bool by_line = omni_is(settings, OMNI_CAUSAL_MODE, "line");
    if (!by_line)
        ADD_FLAG(flags, "-E=^main$");
    if (omni_on(settings, OMNI_CAUSAL_FUNCTION_EXCLUDE_DEFAULTS))
        ADD_FLAG(flags, "-E=^_%s", by_line ? "" : "|::_M");
}

struct error *record_prepare(struct job *job, const struct target *target, text_vec *flags)
{
    struct omni_settings *settings = &job->settings;
    if (!omni_on(settings, OMNI_ENABLED))
        return error_new("%sENABLED is off", settings->brand->prefix);
    config_resolve(settings);
    SCOPED_MEMORY char *folder = path_of_recording(job);
    ADD_FLAG(flags, "--output=%s", folder);
    ADD_FLAG(flags, "--overhead=off");
    ADD_FLAG(flags, "--io=false");
    ADD_FLAG(flags, "--quiet");
    ADD_FLAG(flags, "--openmp=%s",
             truth(omni_on(settings, OMNI_USE_OMPT) || omni_on(settings, OMNI_USE_CAUSAL)));
    ADD_FLAG(flags, "--kokkos=%s", truth(omni_on(settings, OMNI_USE_KOKKOSP)));
    add_devices(settings, flags);
    job->since_ns = job->keeps_folder ? calendar_now_ns() : 0;
    results_redirect(deliver_outputs, job);
    if (omni_on(settings, OMNI_USE_CAUSAL)) {
        add_experiments(job, flags);
        return NULL;
    }
    // Barriers that take no time are slices only where every lock call is.
    bool has_lock_calls = omni_on(settings, OMNI_TRACE_THREAD_LOCKS) ||
                          omni_on(settings, OMNI_TRACE_THREAD_RW_LOCKS) ||
                          omni_on(settings, OMNI_TRACE_THREAD_SPIN_LOCKS) ||
                          (omni_on(settings, OMNI_TRACE_THREAD_BARRIERS) && target->uses_barriers);
    ADD_FLAG(flags, "--locks=%s", has_lock_calls ? "all" : "waits");
    add_sampling(job, flags);
    add_measurements(job, flags);
    add_window(settings, flags);
    return NULL;
}

struct error *record_invoke(struct job *job, struct error *(*command)(struct invocation *),
                            unsigned scope, const text_vec *flags, const text_vec *operands,
                            const char *built_in)
{
    text_vec words = {0};
    VEC_EACH (flag, *flags)
        VEC_PUSH(words, *flag);
    VEC_PUSH(words, "--");
    VEC_EACH (operand, *operands)
        VEC_PUSH(words, *operand);
    VEC_PUSH(words, NULL);
    SCOPED_MEMORY char **arguments = words.items;
    SCOPED(invocation_free)
    struct invocation invocation = {.line = {scope, true, arguments}, .built_in = built_in};
    TRY(invocation_load(&invocation, ""));
    TRY(command(&invocation));
    job->status = invocation.status;
    return NULL;
}

// A program that finds another copy of that library first would stay unbound.
static struct error *preload_user_library(const struct omni_brand *brand)
{
    SCOPED_MEMORY char *agent = NULL;
    TRY(agent_locate(&agent));
    const char *others = getenv("LD_PRELOAD");
    SCOPED_MEMORY char *folder = path_folder(agent),
                       *list = text_format("%s/../lib%s-user.so%s%s", folder, brand->name,
                                           others ? ":" : "", others ? others : "");
    setenv("LD_PRELOAD", list, true);
    return NULL;
}

struct error *record_command(struct job *job, const struct target *target,
                             const text_vec *more_flags)
{
    if (!omni_on(&job->settings, OMNI_ENABLED))
        return job_become_command(job);
    const char *preloaded = getenv("LD_PRELOAD");
    if (target->uses_user_library && !(preloaded && strstr(preloaded, "-user.so")))
        TRY(preload_user_library(job->settings.brand));
    SCOPED(text_vec_free) text_vec flags = {0};
    TRY(record_prepare(job, target, &flags));
    for (size_t i = 0; more_flags && i < more_flags->count; i++)
        VEC_PUSH(flags, text_copy(more_flags->items[i]));
    bool is_causal = omni_on(&job->settings, OMNI_USE_CAUSAL);
    return record_invoke(job, is_causal ? command_causal : command_run,
                         FOR_RECORDING | (is_causal ? FOR_EXPERIMENTING : 0), &flags, &job->command,
                         NULL);
}
