#include "omnitrace/settings/components.h"

#include <strings.h>

#include "bare/text.h"

// clang-format off
const struct component components[] = {
    {"wall_clock real_clock virtual_clock", "", FROM_REGIONS, UNIT_TIME, BY_CLOCK, "", "wall", "Real-clock timer (i.e. wall-clock timer)"},
    {"monotonic_clock", "", FROM_REGIONS, UNIT_TIME, BY_CLOCK, "", "wall", "Elapsed time"},
    {"monotonic_raw_clock", "", FROM_REGIONS, UNIT_TIME, BY_CLOCK, "", "wall", "Elapsed time"},
    {"trip_count", "", FROM_REGIONS, UNIT_COUNT, BY_TRIPS, "", "calls", "Number of calls"},
    {"cpu_clock", "", FROM_REGIONS, UNIT_TIME, BY_AMOUNT, "cpu", "cpu_ns", "CPU time"},
    {"process_cpu_clock", "", FROM_REGIONS, UNIT_TIME, BY_AMOUNT, "cpu", "cpu_ns", "CPU time"},
    {"thread_cpu_clock", "", FROM_REGIONS, UNIT_TIME, BY_AMOUNT, "cpu", "cpu_ns", "CPU time of the thread"},
    {"user_clock", "", FROM_REGIONS, UNIT_TIME, BY_AMOUNT, "cpu", "user_ns", "CPU time in user mode"},
    {"system_clock", "", FROM_REGIONS, UNIT_TIME, BY_AMOUNT, "cpu", "system_ns", "CPU time in the kernel"},
    {"user_mode_time", "", FROM_REGIONS, UNIT_TIME, BY_AMOUNT, "cpu", "user_ns", "CPU time in user mode"},
    {"kernel_mode_time", "", FROM_REGIONS, UNIT_TIME, BY_AMOUNT, "cpu", "system_ns", "CPU time in the kernel"},
    {"cpu_util", "", FROM_REGIONS, UNIT_PERCENT, BY_SHARE, "cpu", "cpu_ns", "CPU time over elapsed time"},
    {"process_cpu_util", "", FROM_REGIONS, UNIT_PERCENT, BY_SHARE, "cpu", "cpu_ns", "CPU time over elapsed time"},
    {"thread_cpu_util", "", FROM_REGIONS, UNIT_PERCENT, BY_SHARE, "cpu", "cpu_ns", "CPU time of the thread over elapsed time"},
    {"peak_rss", "", FROM_REGIONS, UNIT_MEMORY, BY_AMOUNT, "memory", "peak_memory_bytes", "Rise of the memory's high-water mark"},
    {"current_peak_rss", "", FROM_REGIONS, UNIT_MEMORY, BY_LEVEL, "", "process.peak_memory", "High-water mark of the memory, as last polled"},
    {"page_rss", "", FROM_REGIONS, UNIT_MEMORY, BY_CHANGE, "", "process.resident_memory", "Change of resident memory, as polled"},
    {"virtual_memory", "", FROM_REGIONS, UNIT_MEMORY, BY_CHANGE, "", "process.virtual_memory", "Change of virtual memory, as polled"},
    {"num_minor_page_faults", "minor_page_faults", FROM_REGIONS, UNIT_COUNT, BY_AMOUNT, "faults", "minor_faults", "Page faults without I/O"},
    {"num_major_page_faults", "major_page_faults", FROM_REGIONS, UNIT_COUNT, BY_AMOUNT, "faults", "major_faults", "Page faults with I/O"},
    {"voluntary_context_switch", "vol_cxt_swch", FROM_REGIONS, UNIT_COUNT, BY_AMOUNT, "switches", "voluntary_switches", "Voluntary context switches"},
    {"priority_context_switch", "prio_cxt_swch", FROM_REGIONS, UNIT_COUNT, BY_AMOUNT, "switches", "involuntary_switches", "Involuntary context switches"},
    {"read_char", "", FROM_REGIONS, UNIT_MEMORY, BY_AMOUNT, "io", "read_bytes", "Bytes read by system calls"},
    {"written_char", "", FROM_REGIONS, UNIT_MEMORY, BY_AMOUNT, "io", "written_bytes", "Bytes written by system calls"},
    {"read_bytes", "", FROM_REGIONS, UNIT_MEMORY, BY_AMOUNT, "io", "storage_read_bytes", "Bytes read from storage"},
    {"written_bytes", "", FROM_REGIONS, UNIT_MEMORY, BY_AMOUNT, "io", "storage_written_bytes", "Bytes written to storage"},
    {"network_stats", "", FROM_REGIONS, UNIT_MEMORY, BY_AMOUNT, "network", "network_received_bytes network_sent_bytes", "Bytes on all interfaces"},
    {"papi_array", "", FROM_REGIONS, UNIT_COUNT, BY_AMOUNT, "", NULL, "Hardware and software counters"},
    {"papi_vector", "", FROM_REGIONS, UNIT_COUNT, BY_AMOUNT, "", NULL, "Hardware and software counters"},
    {"sampling_wall_clock", "", FROM_SAMPLES, UNIT_TIME, BY_CLOCK, "", "wall", "Wall-clock time by samples"},
    {"sampling_cpu_clock", "", FROM_SAMPLES, UNIT_TIME, BY_AMOUNT, "", "cpu_ns", "CPU time by samples"},
    {"sampling_percent", "", FROM_SAMPLES, UNIT_PERCENT, BY_TRIPS, "", "samples", "Share of the samples"},
    {"roctracer", "", FROM_DEVICES, UNIT_TIME, BY_CLOCK, "", "wall", "Time of kernels and copies"},
    {0},
};

static const struct {
    const char *names; // the first is shown
    enum component_unit kind;
    double size;
} units[] = {
    {"nsec ns nanosecond nanoseconds", UNIT_TIME, 1}, {"usec us microsecond microseconds", UNIT_TIME, 1e3},
    {"msec ms millisecond milliseconds", UNIT_TIME, 1e6}, {"csec cs centisecond centiseconds", UNIT_TIME, 1e7},
    {"dsec ds decisecond deciseconds", UNIT_TIME, 1e8}, {"sec s second seconds", UNIT_TIME, 1e9},
    {"min minute minutes", UNIT_TIME, 60e9}, {"hr hour hours", UNIT_TIME, 3600e9},
    {"B byte bytes", UNIT_MEMORY, 1}, {"KB kilobyte", UNIT_MEMORY, 1e3}, {"MB megabyte", UNIT_MEMORY, 1e6},
    {"GB gigabyte", UNIT_MEMORY, 1e9}, {"TB terabyte", UNIT_MEMORY, 1e12}, {"PB petabyte", UNIT_MEMORY, 1e15},
    {"KiB", UNIT_MEMORY, 0x1p10}, {"MiB", UNIT_MEMORY, 0x1p20}, {"GiB", UNIT_MEMORY, 0x1p30},
    {"TiB", UNIT_MEMORY, 0x1p40}, {"PiB", UNIT_MEMORY, 0x1p50},
};

// Events whose name in perf is not PAPI's in lower case and with dashes.
static const char *const event_names[][2] = {
    {"page-faults-min", "minor-faults"}, {"page-faults-maj", "major-faults"}, {"ref-cpu-cycles", "ref-cycles"},
};
// clang-format on

const struct component *component_find(const char *id)
{
    const struct component *component = components;
    while (component->ids && !omni_list_has(component->ids, id))
        component++;
    return component->ids ? component : NULL;
}

char *component_id(const struct component *component)
{
    return text_copy_part(component->ids, strcspn(component->ids, " "));
}

char *component_stem(const struct component *component)
{
    return *component->stem ? text_copy(component->stem) : component_id(component);
}

char *counter_from_papi(const char *event)
{
    const char *generic = text_after(event, "perf::"), *name = generic ? generic : event;
    const char *bare = text_after(name, "PERF_COUNT_HW_") ? text_after(name, "PERF_COUNT_HW_")
                                                          : text_after(name, "PERF_COUNT_SW_");
    if (!bare && (!generic || strpbrk(name, "-:")))
        return text_copy(event);
    char *counter = text_copy(bare ? bare : name);
    for (char *at = counter; *at; at++)
        *at = (char)(*at == '_' ? '-' : *at | ' ');
    for (size_t i = 0; i < COUNT_OF(event_names); i++)
        if (text_equal(counter, event_names[i][0]))
            free(EXCHANGE(counter, text_copy(event_names[i][1])));
    return counter;
}

static bool is_asked_for(const struct omni_settings *settings, const struct component *component)
{
    SCOPED(text_vec_free) text_vec ids = omni_split(component->ids, " ");
    const char *list = omni_text(settings, OMNI_TIMEMORY_COMPONENTS);
    bool is_asked =
        component->source != FROM_REGIONS ||
        (text_equal(component->ids, "papi_array") && !omni_list_has(list, "papi_vector"));
    VEC_EACH (id, ids)
        is_asked |= omni_list_has(list, *id);
    SCOPED_MEMORY char *variable =
        text_format("%s%s_ENABLED", settings->product->prefix, ids.items[0]);
    for (char *at = variable; *at; at++)
        *at = (char)(*at >= 'a' ? *at - ' ' : *at);
    const char *enabled = getenv(variable);
    return is_asked && (!enabled || omni_truth(enabled));
}

series_vec series_choose(const struct omni_settings *settings, enum component_source source)
{
    series_vec series = {0};
    for (const struct component *component = components; component->ids; component++) {
        if (component->source != source || !is_asked_for(settings, component))
            continue;
        SCOPED(text_vec_free)
        text_vec names = omni_split(component->readings ? component->readings
                                                        : omni_text(settings, OMNI_PAPI_EVENTS),
                                    OMNI_LIST_SEPARATORS);
        VEC_EACH (name, names)
            if (series.count < MOST_SERIES)
                VEC_PUSH(
                    series,
                    {.component = component,
                     .label = component->readings && names.count == 1 ? component_stem(component)
                                                                      : text_copy(*name),
                     .reading = component->readings ? text_copy(*name) : counter_from_papi(*name)});
    }
    return series;
}

void series_free(series_vec *series)
{
    VEC_EACH (one, *series) {
        free(one->label);
        free(one->reading);
    }
    VEC_FREE(*series);
}

struct unit unit_of(const struct omni_settings *settings, enum component_unit kind)
{
    static char shown[2][8];
    if (kind > UNIT_MEMORY)
        return (struct unit){.name = kind == UNIT_PERCENT ? "%" : "", .size = 1};
    for (size_t i = 0; i < COUNT_OF(units); i++) {
        if (units[i].kind != kind ||
            !omni_list_has(
                units[i].names,
                omni_text(settings, kind == UNIT_TIME ? OMNI_TIMING_UNITS : OMNI_MEMORY_UNITS)))
            continue;
        text_append(shown[kind], shown[kind] + strcspn(units[i].names, " ") + 1, units[i].names);
        return (struct unit){.name = shown[kind], .size = units[i].size};
    }
    return (struct unit){.name = NULL, .size = 1};
}
