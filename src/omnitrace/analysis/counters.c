#include "omnitrace/analysis/counters.h"

#include <fnmatch.h>

#include "base/files.h"
#include "omnitrace/analysis/labels.h"
#include "omnitrace/settings/components.h"
#include "omnitrace/settings/domains.h"

#define NETWORK_PREFIX "network."

// A %s in a title stands for the number of the CPU, the GPU or the thread. `words` ask for it: in
// AMD_SMI_METRICS for a GPU's, and in CPU_METRICS for the host's.
// clang-format off
static const struct known_counter {
    const char *pattern, *title, *unit;
    double scale;
    const char *category, *words;
    bool is_of_successor;
} known_counters[] = {
    {"cpu*.frequency", "CPU Frequency [%s] (S)", "MHz", 1, "cpu_frequency", "frequency freq"},
    {"process.cpu_utilization", "CPU Load (S)", "%", 1, "cpu_load", "load", true},
    {"process.resident_memory", "CPU Memory Usage (S)", "MB", 1e-6, "process_page_fault", "memory page_rss"},
    {"process.virtual_memory", "CPU Virtual Memory Usage (S)", "MB", 1e-6, "process_virtual_memory", "memory virt_mem"},
    {"process.peak_memory", "CPU Peak Memory (S)", "MB", 1e-6, "process_memory_hwm", "memory peak_rss"},
    {"process.context_switches", "CPU Context Switches (S)", "", 1, "process_context_switch", "ctx_switches"},
    {"process.page_faults", "CPU Page Faults (S)", "", 1, "process_page_fault", "page_faults"},
    {"process.user_time", "CPU User Time (S)", "sec", 1e-9, "process_user_cpu_time", "cpu_time user_time"},
    {"process.kernel_time", "CPU Kernel Time (S)", "sec", 1e-9, "process_kernel_cpu_time", "cpu_time kernel_time"},
    {"thread.cpu_time", "Thread CPU time [%s] (S)", "sec", 1e-9, "thread_cpu_time"},
    {"thread.page_faults", "Thread Page Faults [%s] (S)", "", 1, "thread_page_fault"},
    {"thread.context_switches", "Thread Context Switches [%s] (S)", "", 1, "thread_context_switch"},
    {"gpu*.utilization", "GPU Busy [%s] (S)", "%", 1, "device_busy", "busy"},
    {"gpu*.memory_utilization", "GPU UMC Busy [%s] (S)", "%", 1, "device_busy_umc", "busy", true},
    {"gpu*.temperature", "GPU Temperature [%s] (S)", "deg C", 1, "device_temp", "temp"},
    {"gpu*.temperature.junction", "GPU Temperature [%s] (S)", "deg C", 1, "device_temp", "temp"},
    {"gpu*.power", "GPU Power [%s] (S)", "watts", 1, "device_power", "power"},
    {"gpu*.memory", "GPU Memory Usage [%s] (S)", "megabytes", 1e-6, "device_memory_usage", "mem_usage"},
    {"gpu*.clock", "GPU GFX Clock [%s] (S)", "MHz", 1, "device_gfx_clock", "gfx_clock", true},
    {"gpu*.memory_clock", "GPU Memory Clock [%s] (S)", "MHz", 1, "device_mem_clock", "mem_clock", true},
};

// PAPI's ending, kymo's, the title's, and the unit.
static const char *const network_counts[][4] = {
    {":rx:byte", ".received_bytes", "receive byte", "bytes"}, {":rx:packet", ".received_packets", "receive packet", ""},
    {":tx:byte", ".sent_bytes", "transmit byte", "bytes"}, {":tx:packet", ".sent_packets", "transmit packet", ""},
};
// clang-format on

static bool host_metrics_have(const struct omni_settings *settings, const char *words)
{
    SCOPED(text_vec_free)
    text_vec asked = omni_split(omni_text(settings, OMNI_CPU_METRICS), OMNI_NAME_SEPARATORS);
    bool has = !asked.count;
    VEC_EACH (word, asked)
        has |= omni_list_has("all", *word) || omni_list_has(words, *word);
    return has;
}

static bool is_wanted(const struct omni_settings *settings, const struct known_counter *known,
                      bool is_of_thread, uint64_t number)
{
    const char *sensors = omni_text(settings, OMNI_ROCM_SMI_METRICS);
    if (!omni_category_is_on(settings, known->category) ||
        (known->is_of_successor && !settings->product->is_successor))
        return false;
    if (is_of_thread || !known->words)
        return omni_on(settings, OMNI_USE_SAMPLING) &&
               omni_ids_have(omni_text(settings, OMNI_SAMPLING_TIDS), number);
    if (!omni_on(settings, OMNI_USE_PROCESS_SAMPLING))
        return false;
    if (text_after(known->pattern, "gpu"))
        return omni_terms_have(omni_sensors, sensors, known->words) ||
               omni_terms_have(omni_sensors, sensors, "all");
    return omni_on(settings, OMNI_CPU_FREQ_ENABLED) && host_metrics_have(settings, known->words) &&
           (!text_after(known->pattern, "cpu") ||
            omni_ids_have(omni_text(settings, OMNI_SAMPLING_CPUS), number));
}

static struct omni_counter_name name_of_network(const struct omni_settings *settings,
                                                const char *name)
{
    SCOPED(text_vec_free)
    text_vec patterns = omni_split(omni_text(settings, OMNI_NETWORK_COUNTERS), " ");
    bool is_asked = false;
    VEC_EACH (pattern, patterns)
        is_asked |= fnmatch(*pattern, name, 0) == 0;
    const char *interface = name + strlen(NETWORK_PREFIX);
    for (size_t i = 0; is_asked && i < COUNT_OF(network_counts); i++)
        if (text_ends_with(interface, network_counts[i][1]))
            return (struct omni_counter_name){
                .title = text_format("%.*s %s (S)",
                                     (int)(strlen(interface) - strlen(network_counts[i][1])),
                                     interface, network_counts[i][2]),
                .unit = network_counts[i][3],
                .category = "network",
                .scale = 1,
                .is_polled = true};
    return (struct omni_counter_name){0};
}

// For the counters that are not in the table: hardware counters, and the program's own.
static struct omni_counter_name name_of_other(const struct omni_settings *settings,
                                              const struct omni_part *part,
                                              const struct counter_item *counter, const char *name)
{
    struct omni_counter_name named = {.unit = "", .category = "user", .scale = 1};
    if (!counter->unit && track_at(&part->capture->catalog, counter->track)->kind == TRACK_PROCESS)
        named.title = text_copy(name);
    SCOPED(text_vec_free)
    text_vec events = omni_split(omni_text(settings, OMNI_PAPI_EVENTS), OMNI_LIST_SEPARATORS);
    VEC_EACH (event, events) {
        SCOPED_MEMORY char *ours = counter_from_papi(*event);
        if (named.title || !text_equal(ours, name) ||
            !omni_category_is_on(settings, "thread_hardware_counter"))
            continue;
        named.title =
            text_format("Thread %s [%u] (S)", *event, part->tracks[counter->track].number);
        named.category = "thread_hardware_counter";
    }
    return named;
}

struct omni_counter_name omni_counter_name_of(const struct omni_settings *settings,
                                              const struct omni_part *part, uint32_t id)
{
    const struct catalog *catalog = &part->capture->catalog;
    const struct counter_item *counter = counter_at(catalog, id);
    const char *name = catalog_text(catalog, counter->name), *at = name;
    bool is_of_thread = track_at(catalog, counter->track)->kind == TRACK_THREAD;
    uint64_t number = is_of_thread ? part->tracks[counter->track].number : text_take_number(&at);
    for (const struct known_counter *known = known_counters;
         known < known_counters + COUNT_OF(known_counters); known++) {
        if (fnmatch(known->pattern, name, 0) != 0)
            continue;
        if (!is_wanted(settings, known, is_of_thread, number))
            return (struct omni_counter_name){0};
        const char *mark = strstr(known->title, "%s");
        return (struct omni_counter_name){
            .title = mark ? text_format("%.*s%u%s", (int)(mark - known->title), known->title,
                                        (unsigned)number, mark + 2)
                          : text_copy(known->title),
            .unit = known->unit,
            .category = known->category,
            .scale = known->scale,
            .is_polled = !is_of_thread};
    }
    return counter->unit && text_after(name, NETWORK_PREFIX)
               ? name_of_network(settings, name)
               : name_of_other(settings, part, counter, name);
}

bool omni_is_polling(const struct omni_settings *settings, const struct omni_part *part,
                     uint64_t ns)
{
    uint64_t elapsed_ns = excess(ns, part->capture->start_ns),
             delay_ns = omni_ns(settings, OMNI_PROCESS_SAMPLING_DELAY),
             duration_ns =
                 omni_ns(settings, omni_number(settings, OMNI_PROCESS_SAMPLING_DURATION) < 0
                                       ? OMNI_SAMPLING_DURATION
                                       : OMNI_PROCESS_SAMPLING_DURATION);
    return elapsed_ns >= delay_ns && (!duration_ns || elapsed_ns <= delay_ns + duration_ns);
}

char *omni_counter_of_network_event(const char *event)
{
    const char *interface = text_after(event, OMNI_NETWORK_EVENT);
    for (size_t i = 0; interface && i < COUNT_OF(network_counts); i++) {
        const char *ending = strstr(interface, network_counts[i][0]);
        if (ending)
            return text_format(NETWORK_PREFIX "%.*s%s", (int)(ending - interface), interface,
                               network_counts[i][1]);
    }
    return NULL;
}
