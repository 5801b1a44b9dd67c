#include "recorder/metrics/system_metrics.h"

#include <math.h>
#include <unistd.h>

#include "base/files.h"
#include "base/units.h"
#include "recorder/metrics/gauge.h"
#include "recorder/metrics/gpu_metrics.h"

// Asking for the frequencies can interrupt every processor.
#define FREQUENCY_PERIOD_NS NS_PER_S

struct system_metrics {
    struct sink *out;
    struct system_gauges *gauges;
    struct gpu_metrics *gpu;
    uint64_t frequencies_read_ns;
    struct buffer scratch;
};

struct system_metrics *system_metrics_new(struct sink *out, struct control *control,
                                          struct module_table *modules)
{
    struct system_metrics *system = NEW(struct system_metrics);
    *system = (struct system_metrics){.out = out};
    system->gauges = system_gauges_new(out);
    system->gpu = gpu_metrics_new(out, control, modules, system->gauges);
    return system;
}

static void read_network(struct system_metrics *system)
{
    static const struct gauge_kind columns[] = {[0] = {"received_bytes", "bytes"},
                                                [1] = {"received_packets", "count"},
                                                [8] = {"sent_bytes", "bytes"},
                                                [9] = {"sent_packets", "count"}};
    for (char *rest = file_text(&system->scratch, "/proc/net/dev"); rest;) {
        char *at = strsep(&rest, "\n");
        const char *interface = strsep(&at, ":");
        // An interface that has never received anything is not in use.
        for (size_t i = 0; at && i < COUNT_OF(columns) &&
                           (i || strtoull(at, NULL, 10) || text_ends_with(interface, " lo"));
             i++) {
            double value = (double)strtoull(at, &at, 10);
            SCOPED_MEMORY char *name =
                columns[i].name ? text_format("network.%s.%s", interface + strspn(interface, " "),
                                              columns[i].name)
                                : NULL;
            if (name)
                system_gauge_set(system->gauges, name, columns[i].unit, value, true);
        }
    }
}

static void set_frequency(struct system_metrics *system, long processor, double megahertz)
{
    SCOPED_MEMORY char *name = text_format("cpu%ld.frequency", processor);
    system_gauge_set(system->gauges, name, "MHz", round(megahertz), false);
}

static void read_frequencies(struct system_metrics *system)
{
    bool has_driver = access("/sys/devices/system/cpu/cpu0/cpufreq", F_OK) == 0;
    for (long processor = 0, count = sysconf(_SC_NPROCESSORS_CONF); has_driver && processor < count;
         processor++) {
        const char *text = file_text(
            &system->scratch, "/sys/devices/system/cpu/cpu%ld/cpufreq/scaling_cur_freq", processor);
        if (text)
            set_frequency(system, processor, strtod(text, NULL) / 1000);
    }
    long processor = 0;
    for (char *rest = has_driver ? NULL : file_text(&system->scratch, "/proc/cpuinfo"); rest;) {
        const char *line = strsep(&rest, "\n"), *value = strchr(line, ':');
        if (value && text_after(line, "processor"))
            processor = strtol(value + 1, NULL, 10);
        else if (value && text_after(line, "cpu MHz"))
            set_frequency(system, processor, strtod(value + 1, NULL));
    }
}

void system_metrics_read(struct system_metrics *system)
{
    uint64_t ns = sink_now_ns(system->out);
    if (!system->out->settings->process_sampling_freq)
        return;
    read_network(system);
    gpu_metrics_read(system->gpu);
    if (ns >= system->frequencies_read_ns + FREQUENCY_PERIOD_NS) {
        system->frequencies_read_ns = ns;
        read_frequencies(system);
    }
}

void system_metrics_end(struct system_metrics *system)
{
    system_metrics_read(system);
    gpu_metrics_check_choice(system->gpu);
}

void system_metrics_free(struct system_metrics *system)
{
    gpu_metrics_free(system->gpu);
    system_gauges_free(system->gauges);
    buffer_free(&system->scratch);
    free(system);
}
