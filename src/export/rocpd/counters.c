#include "export/rocpd/counters.h"

#include <fnmatch.h>
#include <inttypes.h>

struct counter_naming {
    const char *pattern, *name, *unit;
    double divisor;
};

// Those that ROCm Systems Profiler has too get its names and units.
static struct counter_naming naming_of(const char *name, const char *unit)
{
    static const struct counter_naming known[] = {
        {"process.resident_memory", "process_physical_memory", "MB", 1e6},
        {"process.virtual_memory", "process_virtual_memory", "MB", 1e6},
        {COUNTER_PEAK_MEMORY, "process_memory_hwm", "MB", 1e6},
        {"process.context_switches", "process_context_switch", "", 1},
        {"process.page_faults", "process_page_fault", "", 1},
        {"process.user_time", "process_user_cpu_time", "sec", 1e9},
        {"process.kernel_time", "process_kernel_cpu_time", "sec", 1e9},
        {"thread.cpu_time", "thread_cpu_time", "sec", 1e9},
        {"thread.page_faults", "thread_page_fault", "", 1},
        {"thread.context_switches", "thread_context_switch", "", 1},
        {"gpu[0-9]*.utilization", "device_busy_gfx", "%", 1},
        {"gpu[0-9]*.temperature", "device_temp", "deg C", 1},
        {"gpu[0-9]*.power", "device_power", "W", 1},
        {"gpu[0-9]*.memory", "device_memory_usage", "MB", 1e6},
    };
    for (size_t i = 0; i < COUNT_OF(known); i++)
        if (fnmatch(known[i].pattern, name, 0) == 0)
            return known[i];
    return (struct counter_naming){.name = name, .unit = unit, .divisor = 1};
}

void rocpd_add_reading(struct rocpd_writer *writer, const struct event *event)
{
    const struct counter_item *counter = counter_at(writer->catalog, event->id);
    const char *name = catalog_text(writer->catalog, counter->name),
               *device = text_after(name, "gpu");
    struct counter_naming naming = naming_of(name, catalog_text(writer->catalog, counter->unit));
    bool is_of_gpu = device && *device >= '0' && *device <= '9';
    uint64_t number = is_of_gpu ? text_take_number(&device) : 0,
             id = rocpd_recall(writer, ROCPD_COUNTER, event->id);
    if (!id)
        id = rocpd_remember(
            writer, ROCPD_COUNTER, event->id,
            ROCPD_ADD(
                writer, ROCPD_COUNTER,
                "nid, pid, agent_id, target_arch, name, symbol, description, units, "
                "value_type, is_constant, is_derived",
                ROCPD_OWNER(writer, event->track),
                ROCPD_NUMBER(rocpd_agent(writer, is_of_gpu ? AGENT_GPU : AGENT_CPU, number, NULL)),
                ROCPD_TEXT(is_of_gpu ? "GPU" : "CPU"), ROCPD_TEXT(naming.name),
                ROCPD_TEXT(naming.name), ROCPD_TEXT(name), ROCPD_TEXT(naming.unit),
                ROCPD_TEXT("ABS"), ROCPD_NUMBER(0), ROCPD_NUMBER(0)));
    SCOPED_MEMORY char *numbered =
        is_of_gpu && naming.pattern ? text_format("%s [%" PRIu64 "]", naming.name, number) : NULL;
    // AMD's summaries make the names of views from categories, so those must be plain words.
    uint64_t row = rocpd_add_event(
        writer, (struct rocpd_event){.category = naming.pattern ? naming.name : "counter"});
    ROCPD_ADD(writer, ROCPD_READING, "event_id, pmc_id, value", ROCPD_NUMBER(row), ROCPD_NUMBER(id),
              {VALUE_REAL, .real = double_from_bits(event->value) / naming.divisor});
    rocpd_add_sample(writer, rocpd_track(writer, event->track, numbered ? numbered : naming.name),
                     event->ns, row);
}
