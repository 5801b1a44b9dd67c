#include <fnmatch.h>

#include "omnitrace/analysis/labels.h"
#include "omnitrace/export/trace.h"
#include "omnitrace/settings/components.h"

#define LEFT_OUT UINT64_MAX

struct renamed_counter {
    uint64_t uuid;
    double scale, total;
    bool is_polled;
};

// A %s in a title stands for the number of the CPU, the GPU or the thread.
// clang-format off
static const struct known_counter {
    const char *pattern, *title, *unit;
    double scale;
    const char *category, *sensor;
} known_counters[] = {
    {"cpu*.frequency", "CPU Frequency [%s] (S)", "MHz", 1, "cpu_frequency"},
    {"process.resident_memory", "CPU Memory Usage (S)", "MB", 1e-6, "process_page_fault"},
    {"process.virtual_memory", "CPU Virtual Memory Usage (S)", "MB", 1e-6, "process_virtual_memory"},
    {"process.peak_memory", "CPU Peak Memory (S)", "MB", 1e-6, "process_memory_hwm"},
    {"process.context_switches", "CPU Context Switches (S)", "", 1, "process_context_switch"},
    {"process.page_faults", "CPU Page Faults (S)", "", 1, "process_page_fault"},
    {"process.user_time", "CPU User Time (S)", "sec", 1e-9, "process_user_cpu_time"},
    {"process.kernel_time", "CPU Kernel Time (S)", "sec", 1e-9, "process_kernel_cpu_time"},
    {"thread.cpu_time", "Thread CPU time [%s] (S)", "sec", 1e-9, "thread_cpu_time"},
    {"thread.page_faults", "Thread Page Faults [%s] (S)", "", 1, "thread_page_fault"},
    {"thread.context_switches", "Thread Context Switches [%s] (S)", "", 1, "thread_context_switch"},
    {"gpu*.utilization", "GPU Busy [%s] (S)", "%", 1, "device_busy", "busy"},
    {"gpu*.temperature", "GPU Temperature [%s] (S)", "deg C", 1, "device_temp", "temp"},
    {"gpu*.temperature.junction", "GPU Temperature [%s] (S)", "deg C", 1, "device_temp", "temp"},
    {"gpu*.power", "GPU Power [%s] (S)", "watts", 1, "device_power", "power"},
    {"gpu*.memory", "GPU Memory Usage [%s] (S)", "megabytes", 1e-6, "device_memory_usage", "mem_usage"},
};
// clang-format on

static struct renamed_counter *describe(struct omni_counters *counters, uint64_t key,
                                        uint64_t track, const char *title, const char *unit,
                                        double scale)
{
    struct trace *trace = counters->trace;
    VEC_PUSH(counters->renamed, {.uuid = trace->packets->uuids++, .scale = scale});
    map_put(&counters->tracks, key, counters->renamed.count);
    trace_describe_counter(trace, VEC_LAST(counters->renamed).uuid, trace->first_uuid + track,
                           title, unit);
    return &VEC_LAST(counters->renamed);
}

static bool is_wanted(const struct omni_settings *settings, const struct known_counter *known,
                      bool is_of_thread, uint64_t number)
{
    const char *sensors = omni_text(settings, OMNI_ROCM_SMI_METRICS);
    if (!omni_category_is_on(settings, known->category))
        return false;
    if (is_of_thread)
        return omni_on(settings, OMNI_USE_SAMPLING) &&
               omni_ids_have(omni_text(settings, OMNI_SAMPLING_TIDS), number);
    return omni_on(settings, OMNI_USE_PROCESS_SAMPLING) &&
           (known->sensor ? omni_list_has(sensors, known->sensor) || omni_list_has(sensors, "all")
                          : omni_on(settings, OMNI_CPU_FREQ_ENABLED) &&
                                (*known->pattern != 'c' ||
                                 omni_ids_have(omni_text(settings, OMNI_SAMPLING_CPUS), number)));
}

// For the counters that are not in the table: hardware counters, and the program's own.
static void describe_other(struct omni_counters *counters, uint32_t id, const char *name,
                           uint64_t process)
{
    const struct counter_item *counter = counter_at(counters->trace->catalog, id);
    SCOPED(text_vec_free)
    text_vec events =
        omni_split(omni_text(counters->settings, OMNI_PAPI_EVENTS), OMNI_LIST_SEPARATORS);
    VEC_EACH (event, events) {
        SCOPED_MEMORY char *ours = counter_from_papi(*event),
                           *title = text_format("Thread %s [%u] (S)", *event,
                                                counters->part->tracks[counter->track].number);
        if (text_equal(ours, name) &&
            omni_category_is_on(counters->settings, "thread_hardware_counter"))
            describe(counters, id, process, title, "", 1);
    }
    if (!counter->unit && counter->track == process)
        describe(counters, id, process, name, "", 1);
}

static void describe_counter(struct omni_counters *counters, uint32_t id)
{
    const struct catalog *catalog = counters->trace->catalog;
    const struct counter_item *counter = counter_at(catalog, id);
    const struct track_item *track = track_at(catalog, counter->track);
    const char *name = catalog_text(catalog, counter->name), *at = name;
    bool is_of_thread = track->kind == TRACK_THREAD;
    uint64_t process = is_of_thread                   ? track->parent
                       : track->kind == TRACK_PROCESS ? counter->track
                                                      : counters->first_process,
             number = is_of_thread ? counters->part->tracks[counter->track].number
                                   : text_take_number(&at);
    map_put(&counters->tracks, id, LEFT_OUT);
    for (const struct known_counter *known = known_counters;
         known < known_counters + COUNT_OF(known_counters); known++) {
        if (fnmatch(known->pattern, name, 0) != 0)
            continue;
        const char *mark = strstr(known->title, "%s");
        SCOPED_MEMORY char *title = mark ? text_format("%.*s%u%s", (int)(mark - known->title),
                                                       known->title, (unsigned)number, mark + 2)
                                         : text_copy(known->title);
        if (is_wanted(counters->settings, known, is_of_thread, number))
            describe(counters, id, process, title, known->unit, known->scale)->is_polled =
                !is_of_thread;
        return;
    }
    describe_other(counters, id, name, process);
}

static bool is_polling(const struct omni_settings *settings, uint64_t elapsed_ns)
{
    uint64_t delay_ns = omni_ns(settings, OMNI_PROCESS_SAMPLING_DELAY),
             duration_ns =
                 omni_ns(settings, omni_number(settings, OMNI_PROCESS_SAMPLING_DURATION) < 0
                                       ? OMNI_SAMPLING_DURATION
                                       : OMNI_PROCESS_SAMPLING_DURATION);
    return elapsed_ns >= delay_ns && (!duration_ns || elapsed_ns <= delay_ns + duration_ns);
}

void omni_counters_take(struct omni_counters *counters, const struct event *event)
{
    if (!map_get(&counters->tracks, event->id))
        describe_counter(counters, event->id);
    uint64_t index = map_get(&counters->tracks, event->id);
    const struct renamed_counter *counter =
        index == LEFT_OUT ? NULL : &counters->renamed.items[index - 1];
    if (counter &&
        (!counter->is_polled ||
         is_polling(counters->settings, excess(event->ns, counters->part->capture->start_ns))))
        trace_write_value(counters->trace, counter->uuid, event->ns,
                          double_from_bits(event->value) * counter->scale);
}

void omni_counters_add_bytes(struct omni_counters *counters, const char *name, uint32_t thread,
                             uint64_t ns, uint64_t bytes)
{
    uint64_t process = track_at(counters->trace->catalog, thread)->parent,
             key = (hash_bytes(name, strlen(name)) + process) | UINT64_C(1) << 63,
             index = map_get(&counters->tracks, key);
    if (!bytes || (!index && !omni_category_is_on(counters->settings, "comm_data")))
        return;
    struct renamed_counter *counter = index ? &counters->renamed.items[index - 1]
                                            : describe(counters, key, process, name, "bytes", 1);
    trace_write_value(counters->trace, counter->uuid, ns, counter->total += (double)bytes);
}

void omni_counters_free(struct omni_counters *counters)
{
    map_free(&counters->tracks);
    VEC_FREE(counters->renamed);
}
