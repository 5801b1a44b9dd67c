#include "omnitrace/cli/translate.h"

#include <math.h>
#include <net/if.h>

#include "base/files.h"
#include "base/units.h"
#include "omnitrace/analysis/counters.h"
#include "omnitrace/settings/components.h"
#include "recorder/metrics/counters.h"

// Regions that begin in a window may end after it, so recording goes on for this long.
#define WINDOW_GRACE_NS (60 * NS_PER_S)
#define SCOPE_SEPARATORS "\t;\"'"
// The most that kymo's settings allow.
#define MOST_SAMPLING_HZ 10000
#define MOST_POLLING_HZ 1000
// Without a rate of its own, Omnitrace polls at the sampling rate, but at most at this one.
#define USUAL_POLLING_HZ 100
// Some 18 years. A window that ends later has no end, and the sums below cannot overflow.
#define ENDLESS_NS (UINT64_MAX / 32)

static uint64_t whole_between(double value, double least, double most)
{
    return (uint64_t)rint(fmin(fmax(value, least), most));
}

// For a value that kymo has to check. The error names Omnitrace's setting.
static struct error *name_in_error(struct error *error, const struct omni_settings *settings,
                                   enum omni_key key)
{
    return error_wrap(error, "%s%s", settings->product->prefix, omni_table[key].name);
}

static double positive_or(const struct omni_settings *settings, enum omni_key key, double otherwise)
{
    return omni_number(settings, key) > 0 ? omni_number(settings, key) : otherwise;
}

// NULL after a warning, if this machine cannot count it.
static char *usable_counter(const struct omni_invocation *invocation, enum omni_key key,
                            const char *event)
{
    struct settings probe = {
        .counters = counter_from_papi(event), .metrics = "", .sampling_event = ""};
    struct error *error = counters_choose(&probe, &(struct agent_options){0});
    if (!error)
        return probe.counters;
    omni_warn(invocation, "%s%s: %s is left out: %s", invocation->settings.product->prefix,
              omni_table[key].name, event, error->message);
    error_free(error);
    free(probe.counters);
    return NULL;
}

static struct error *set_sampling(struct omni_invocation *invocation, struct settings *out)
{
    static const enum omni_key signals[] = {
        OMNI_SAMPLING_OVERFLOW_SIGNAL, OMNI_SAMPLING_REALTIME_SIGNAL, OMNI_SAMPLING_CPUTIME_SIGNAL};
    struct omni_settings *settings = &invocation->settings;
    bool is_on = omni_on(settings, OMNI_USE_SAMPLING),
         has_realtime = omni_on(settings, OMNI_SAMPLING_REALTIME);
    double general_hz = omni_number(settings, OMNI_SAMPLING_FREQ),
           hz = fmax(!has_realtime || omni_on(settings, OMNI_SAMPLING_CPUTIME)
                         ? positive_or(settings, OMNI_SAMPLING_CPUTIME_FREQ, general_hz)
                         : 0,
                     has_realtime ? positive_or(settings, OMNI_SAMPLING_REALTIME_FREQ, general_hz)
                                  : 0);
    if (is_on && hz > MOST_SAMPLING_HZ)
        omni_warn(invocation, "%sSAMPLING_FREQ: at most %d samples a second are taken",
                  settings->product->prefix, MOST_SAMPLING_HZ);
    SETTINGS_SET(out, sampling_freq, is_on ? whole_between(hz, 1, MOST_SAMPLING_HZ) : 0);
    SETTINGS_SET(out, blocked_time, has_realtime);
    for (size_t i = 0; i < COUNT_OF(signals); i++)
        if (!omni_is(settings, signals[i], omni_table[signals[i]].default_value))
            TRY(name_in_error(SETTINGS_PARSE(out, sampling_signal, omni_text(settings, signals[i])),
                              settings, signals[i]));
    SCOPED_MEMORY char *event =
        is_on && omni_on(settings, OMNI_SAMPLING_OVERFLOW)
            ? usable_counter(invocation, OMNI_SAMPLING_OVERFLOW_EVENT,
                             omni_text(settings, OMNI_SAMPLING_OVERFLOW_EVENT))
            : NULL;
    double period = positive_or(settings, OMNI_SAMPLING_OVERFLOW_FREQ, general_hz);
    if (!event) {
        omni_set(settings, OMNI_SAMPLING_OVERFLOW, "false");
        return NULL;
    }
    // For a clock, Omnitrace takes the period as a rate.
    if (text_ends_with(event, "-clock"))
        period = (double)NS_PER_S / fmin(fmax(period, 1), MOST_SAMPLING_HZ);
    SETTINGS_SET_TEXT(out, sampling_event, event);
    SETTINGS_SET(out, sampling_period, whole_between(period, 1, INFINITY));
    return NULL;
}

static bool has_interface(const struct omni_invocation *invocation, enum omni_key key,
                          const char *name)
{
    bool exists = if_nametoindex(name);
    if (!exists)
        omni_warn(invocation, "%s%s: this machine has no network interface %s",
                  invocation->settings.product->prefix, omni_table[key].name, name);
    return exists;
}

// PAPI's network events and the successor's NICs are both among the recorder's polls.
static void choose_network_counters(struct omni_invocation *invocation, const text_vec *events)
{
    struct omni_settings *settings = &invocation->settings;
    SCOPED_BUFFER(patterns);
    VEC_EACH (event, *events) {
        SCOPED_MEMORY char *counter = omni_counter_of_network_event(*event);
        const char *rest = text_after(*event, OMNI_NETWORK_EVENT);
        SCOPED_MEMORY char *interface = rest ? text_copy_part(rest, strcspn(rest, ":")) : NULL;
        if (rest && !counter)
            omni_warn(invocation,
                      "%sPAPI_EVENTS: %s is left out: only bytes and packets are polled",
                      settings->product->prefix, *event);
        else if (rest && has_interface(invocation, OMNI_PAPI_EVENTS, interface))
            buffer_print(&patterns, "%s ", counter);
    }
    SCOPED(text_vec_free)
    text_vec names = omni_split(omni_text(settings, OMNI_SAMPLING_AINICS), OMNI_LIST_SEPARATORS);
    VEC_EACH (name, names)
        if (omni_list_has("all", *name))
            buffer_print(&patterns, "network.* ");
        else if (!omni_list_has("none", *name) &&
                 has_interface(invocation, OMNI_SAMPLING_AINICS, *name))
            buffer_print(&patterns, "network.%s.* ", *name);
    if (patterns.count)
        omni_set(settings, OMNI_NETWORK_COUNTERS, buffer_text(&patterns));
}

static void set_measurements(struct omni_invocation *invocation, struct settings *out)
{
    struct omni_settings *settings = &invocation->settings;
    SCOPED(text_vec_free)
    text_vec events = omni_split(omni_text(settings, OMNI_PAPI_EVENTS), OMNI_LIST_SEPARATORS),
             usable = {0}, counters = {0}, metrics = {0};
    choose_network_counters(invocation, &events);
    VEC_EACH (event, events) {
        char *counter = text_after(*event, OMNI_NETWORK_EVENT)
                            ? NULL
                            : usable_counter(invocation, OMNI_PAPI_EVENTS, *event);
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
    bool polls = omni_on(settings, OMNI_USE_PROCESS_SAMPLING) ||
                 omni_on(settings, OMNI_USE_SAMPLING) ||
                 *omni_text(settings, OMNI_NETWORK_COUNTERS);
    VEC_EACH (one, series) {
        polls |= one->component->method >= BY_CHANGE;
        if (*one->component->metric)
            VEC_PUSH(metrics, text_copy(one->component->metric));
    }
    SCOPED_MEMORY char *metric_list = words_joined(&metrics, ",");
    double polling_hz =
        positive_or(settings, OMNI_PROCESS_SAMPLING_FREQ,
                    fmin(omni_number(settings, OMNI_SAMPLING_FREQ), USUAL_POLLING_HZ));
    SETTINGS_SET_TEXT(out, counters, counter_list);
    SETTINGS_SET_TEXT(out, metrics, metric_list);
    SETTINGS_SET(out, process_sampling_freq,
                 polls ? whole_between(polling_hz, 1, MOST_POLLING_HZ) : 0);
}

static void set_devices(struct omni_settings *settings, struct settings *out)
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
    SETTINGS_SET_TEXT(out, gpu_devices,
                      !polls          ? "none"
                      : devices.count ? buffer_text(&devices)
                                      : "auto");
    SETTINGS_SET_TEXT(out, gpu_counters, counters);
    SETTINGS_SET(out, roctx_pause,
                 settings->product->is_successor && omni_on(settings, OMNI_USE_ROCTX));
    SETTINGS_SET(out, gpu_hsa,
                 omni_on(settings, OMNI_ROCTRACER_HSA_API) ||
                     omni_on(settings, OMNI_ROCTRACER_HSA_ACTIVITY));
    SETTINGS_SET(out, gpu,
                 omni_on(settings, OMNI_USE_ROCTRACER) || omni_on(settings, OMNI_USE_ROCTX) ||
                     omni_on(settings, OMNI_USE_RCCLP) || polls ||
                     omni_on(settings, OMNI_USE_UNIFIED_MEMORY_PROFILING) ||
                     *omni_text(settings, OMNI_SELECTED_REGIONS));
    if (!omni_on(settings, OMNI_USE_ROCTRACER)) {
        omni_set(settings, OMNI_ROCTRACER_HIP_API, "false");
        omni_set(settings, OMNI_ROCTRACER_HIP_ACTIVITY, "false");
    }
}

// The exporter keeps to the windows. Where no sampler needs the time around them, it is not even
// recorded.
static void set_window(const struct omni_settings *settings, struct settings *out)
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
    SETTINGS_SET(out, delay, delay_ns);
    SETTINGS_SET(out, duration, end_ns > ENDLESS_NS ? 0 : end_ns - delay_ns + WINDOW_GRACE_NS);
}

// Adds the patterns of one of Omnitrace's scopes to the setting with that number.
static struct error *add_patterns(const struct omni_invocation *invocation, enum omni_key key,
                                  struct settings *out, unsigned number)
{
    bool is_of_sources = key == OMNI_CAUSAL_SOURCE_SCOPE || key == OMNI_CAUSAL_SOURCE_EXCLUDE;
    SCOPED(text_vec_free)
    text_vec items = omni_split(omni_text(&invocation->settings, key), SCOPE_SEPARATORS);
    VEC_EACH (item, items) {
        bool is_main = (key == OMNI_CAUSAL_BINARY_SCOPE || key == OMNI_CAUSAL_BINARY_EXCLUDE) &&
                       (text_equal(*item, "MAIN") || text_equal(*item, "%MAIN%"));
        SCOPED_MEMORY char *found =
                               is_main ? path_search(invocation->command.items[invocation->program])
                                       : NULL,
                           *program = found ? realpath(found, NULL) : NULL;
        SCOPED_BUFFER(literal);
        for (const char *at = program ? text_base_name(program) : ""; *at; at++)
            buffer_print(&literal, "%s%c", strchr(".[]()*+?{}|^$\\", *at) ? "\\" : "", *at);
        SCOPED_MEMORY char *pattern = is_main
                                          ? text_format("^%s$", buffer_text(&literal))
                                          : text_format("(%s)%s", *item, is_of_sources ? "$" : "");
        TRY(name_in_error(setting_assign(out, &setting_table[number], pattern),
                          &invocation->settings, key));
    }
    return NULL;
}

static struct error *set_experiments(struct omni_invocation *invocation, struct settings *out)
{
    const struct omni_settings *settings = &invocation->settings;
    SCOPED_MEMORY char *all =
        text_format("%1$.0f-100:%1$.0f",
                    fmin(fmax(omni_number(settings, OMNI_CAUSAL_SPEEDUP_DIVISIONS), 1), 100));
    const char *fixed = omni_text(settings, OMNI_CAUSAL_FIXED_SPEEDUP);
    SCOPED_BUFFER(listed);
    id_vec speedups = {0};
    bool has_zero = !omni_ids_expand(*fixed ? fixed : all, OMNI_SPEEDUP_STEP, &speedups) || !*fixed;
    VEC_EACH (speedup, speedups) {
        has_zero |= !*speedup;
        if (*speedup)
            buffer_print(&listed, "%u,", *speedup);
    }
    VEC_FREE(speedups);
    bool by_line = omni_is(settings, OMNI_CAUSAL_MODE, "line");
    if (listed.count)
        SETTINGS_SET_TEXT(out, speedups, buffer_text(&listed));
    SETTINGS_SET(out, baseline,
                 !listed.count ? BASELINE_ALWAYS
                 : has_zero    ? BASELINE_AUTO
                               : BASELINE_NEVER);
    SETTINGS_SET(out, causal_mode, by_line ? CAUSAL_BY_LINE : CAUSAL_BY_FUNCTION);
    TRY(name_in_error(
        SETTINGS_PARSE(out, sampling_trigger, omni_text(settings, OMNI_CAUSAL_BACKEND)), settings,
        OMNI_CAUSAL_BACKEND));
    SETTINGS_SET(out, end_to_end, omni_on(settings, OMNI_CAUSAL_END_TO_END));
    SETTINGS_SET(out, delay, omni_ns(settings, OMNI_CAUSAL_DELAY));
    SETTINGS_SET(out, duration, omni_ns(settings, OMNI_CAUSAL_DURATION));
    // kymo takes what any pattern for a module names, so the narrower scope stands for both.
    bool has_sources = *omni_text(settings, OMNI_CAUSAL_SOURCE_SCOPE);
    TRY(add_patterns(invocation, has_sources ? OMNI_CAUSAL_SOURCE_SCOPE : OMNI_CAUSAL_BINARY_SCOPE,
                     out, SETTING_NUMBER_module_restrict));
    TRY(add_patterns(invocation, OMNI_CAUSAL_BINARY_EXCLUDE, out, SETTING_NUMBER_module_exclude));
    TRY(add_patterns(invocation, OMNI_CAUSAL_SOURCE_EXCLUDE, out, SETTING_NUMBER_module_exclude));
    TRY(add_patterns(invocation, OMNI_CAUSAL_FUNCTION_SCOPE, out,
                     SETTING_NUMBER_function_restrict));
    TRY(add_patterns(invocation, OMNI_CAUSAL_FUNCTION_EXCLUDE, out,
                     SETTING_NUMBER_function_exclude));
    if (!by_line)
        SETTINGS_SET_TEXT(out, function_exclude, "^main$");
    if (omni_on(settings, OMNI_CAUSAL_FUNCTION_EXCLUDE_DEFAULTS))
        SETTINGS_SET_TEXT(out, function_exclude, by_line ? "^_" : "^_|::_M");
    return NULL;
}

struct error *omni_translate_settings(struct omni_invocation *invocation,
                                      const struct target *target, struct settings *out)
{
    struct omni_settings *settings = &invocation->settings;
    // Omnitrace has no cap on its cost, does not trace I/O, and prints no summary.
    SETTINGS_SET(out, overhead, 0);
    SETTINGS_SET(out, detail_budget, SETTING_OFF);
    SETTINGS_SET(out, read_budget, SETTING_OFF);
    SETTINGS_SET(out, io, false);
    SETTINGS_SET(out, quiet, true);
    SETTINGS_SET(out, openmp,
                 omni_on(settings, OMNI_USE_OMPT) || omni_on(settings, OMNI_USE_CAUSAL));
    SETTINGS_SET(out, kokkos, omni_on(settings, OMNI_USE_KOKKOSP));
    SETTINGS_SET(out, shmem, omni_on(settings, OMNI_USE_OPENSHMEM));
    SETTINGS_SET(out, ucx, omni_on(settings, OMNI_USE_UCX) ? UCX_ALL : UCX_OFF);
    set_devices(settings, out);
    if (omni_on(settings, OMNI_USE_CAUSAL))
        return set_experiments(invocation, out);
    // Barriers that take no time are slices only where every lock call is.
    bool has_lock_calls = omni_on(settings, OMNI_TRACE_THREAD_LOCKS) ||
                          omni_on(settings, OMNI_TRACE_THREAD_RW_LOCKS) ||
                          omni_on(settings, OMNI_TRACE_THREAD_SPIN_LOCKS) ||
                          (omni_on(settings, OMNI_TRACE_THREAD_BARRIERS) && target->uses_barriers);
    SETTINGS_SET(out, locks, has_lock_calls ? LOCKS_ALL : LOCKS_WAITS);
    TRY(set_sampling(invocation, out));
    set_measurements(invocation, out);
    set_window(settings, out);
    return NULL;
}
