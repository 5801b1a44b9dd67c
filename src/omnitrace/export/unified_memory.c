#include "omnitrace/export/unified_memory.h"

#include <inttypes.h>

#include "capture/operation.h"
#include "capture/replay.h"

static const struct {
    const char *name, *key, *title;
} directions[] = {{MIGRATION_TO_DEVICE, "host_to_device", "Host To Device"},
                  {MIGRATION_TO_HOST, "device_to_host", "Device To Host"},
                  {MIGRATION_BETWEEN_DEVICES, "device_to_device", "Device To Device"}};

// The last stands for all others.
static const struct {
    const char *name, *key, *title;
} triggers[] = {{TRIGGER_DEVICE_FAULT, "gpu_page_fault", "GPU page fault:"},
                {TRIGGER_HOST_FAULT, "cpu_page_fault", "CPU page fault:"},
                {TRIGGER_PREFETCH, "prefetch", "Prefetch:"},
                {TRIGGER_EVICTION, "ttm_eviction", "TTM eviction:"},
                {"", "unknown", "Unknown:"}};

struct migrations {
    uint64_t count, bytes, least_bytes, most_bytes, ns;
};

struct device_migrations {
    struct migrations by_direction[COUNT_OF(directions)];
};

struct summing {
    const struct catalog *catalog;
    struct strings names;                  // of the devices
    VEC(struct device_migrations) devices; // in that order
    uint64_t faults, by_trigger[COUNT_OF(triggers)];
};

bool omni_xnack_is_on(void)
{
    const char *value = getenv("HSA_XNACK");
    return value && text_equal(value, "1");
}

static void take_event(void *context, const struct event *event)
{
    struct summing *work = context;
    const struct catalog *catalog = work->catalog;
    if (event->kind != EVENT_OPERATION)
        return;
    const char *name = catalog_text(catalog, function_at(catalog, event->id)->name), *cause = "";
    size_t direction = 0, trigger = 0;
    while (direction < COUNT_OF(directions) && !text_equal(name, directions[direction].name))
        direction++;
    uint32_t device =
        direction < COUNT_OF(directions)
            ? strings_add(&work->names,
                          catalog_text(catalog, track_at(catalog, event->track)->command))
            : 0;
    if (!device)
        return;
    struct operation operation = operation_read(event);
    uint64_t bytes = 0;
    struct argument argument;
    for (struct cursor in = cursor_over(operation.arguments); argument_read(&in, &argument);) {
        if (text_equal(catalog_text(catalog, argument.name), ARG_BYTES))
            bytes = argument.value;
        else if (text_equal(catalog_text(catalog, argument.name), ARG_TRIGGER))
            cause = catalog_text(catalog, argument.value);
    }
    while (trigger < COUNT_OF(triggers) - 1 && !text_equal(cause, triggers[trigger].name))
        trigger++;
    work->by_trigger[trigger]++;
    struct migrations *sum = &VEC_REACH(work->devices, device - 1)->by_direction[direction];
    sum->least_bytes = sum->count++ ? MIN(sum->least_bytes, bytes) : bytes;
    sum->most_bytes = MAX(sum->most_bytes, bytes);
    sum->bytes += bytes;
    sum->ns += operation.duration_ns;
}

static void add_part(struct summing *work, const struct omni_part *part, uint32_t group)
{
    const struct catalog *catalog = work->catalog = &part->capture->catalog;
    SCOPED_MEMORY uint32_t *replayed = NEW_ARRAY(uint32_t, track_count(catalog));
    for (uint32_t id = 1; id < track_count(catalog); id++)
        if (track_at(catalog, id)->kind == TRACK_QUEUE && omni_part_has(part, id, group))
            replayed[id] = GROUP_FIRST_FREE;
    replay_groups(part->capture, replayed,
                  (struct event_sink){.take = take_event, .context = work});
    for (uint32_t id = 1; id < tally_count(catalog); id++) {
        const struct tally_item *tally = tally_at(catalog, id);
        if (tally->kind == TALLY_UNIFIED && omni_part_has(part, (uint32_t)tally->track, group))
            work->faults += tally->values[UNIFIED_DEVICE_FAULTS];
    }
}

static json_t *migrations_json(const struct migrations *sum)
{
    return json_pack("{sIsfsIsIsIsIsf}", "count", (json_int_t)sum->count, "avg_size_bytes",
                     (double)sum->bytes / (double)MAX(sum->count, 1), "min_size_bytes",
                     (json_int_t)sum->least_bytes, "max_size_bytes", (json_int_t)sum->most_bytes,
                     "total_size_bytes", (json_int_t)sum->bytes, "total_time_ns",
                     (json_int_t)sum->ns, "migration_throughput_gbps",
                     sum->ns ? (double)sum->bytes / (double)sum->ns : 0.0);
}

json_t *omni_json_unified_memory(const struct omni_run *run, uint32_t group)
{
    struct summing work = {0};
    VEC_EACH (part, run->parts)
        add_part(&work, part, group);
    json_t *devices = json_array(), *causes = json_object();
    for (size_t i = 0; i < work.devices.count; i++) {
        json_t *migrations = json_object();
        for (size_t way = 0; way < COUNT_OF(directions); way++)
            json_object_set_new(migrations, directions[way].key,
                                migrations_json(&work.devices.items[i].by_direction[way]));
        json_array_append_new(devices,
                              json_pack("{sIsoso}", "device_id", (json_int_t)i, "device_name",
                                        json_text(strings_text(&work.names, i + 1)), "migrations",
                                        migrations));
    }
    for (size_t i = 0; i < COUNT_OF(triggers); i++)
        json_object_set_new(causes, triggers[i].key, json_integer((json_int_t)work.by_trigger[i]));
    strings_free(&work.names);
    VEC_FREE(work.devices);
    return json_pack("{sos{sIsbso}}", "devices", devices, "summary", "total_page_faults",
                     (json_int_t)work.faults, "xnack_enabled", omni_xnack_is_on(),
                     "migration_triggers", causes);
}

static double number_at(const json_t *object, const char *key)
{
    return json_number_value(json_object_get(object, key));
}

static void print_migrations(FILE *out, const json_t *sum, const char *title)
{
    static const char *const keys[] = {"avg_size_bytes", "min_size_bytes", "max_size_bytes",
                                       "total_size_bytes"};
    fprintf(out, "%9.0f", number_at(sum, "count"));
    for (size_t i = 0; i < COUNT_OF(keys); i++) {
        double size = number_at(sum, keys[i]) / KIB;
        const char *unit = "KMG";
        for (; size >= KIB && unit[1]; unit++)
            size /= KIB;
        fprintf(out, "  %9.4f%cB", size, *unit);
    }
    fprintf(out, "  %10.4fms  %15.2f GB/s  %s\n", number_at(sum, "total_time_ns") / NS_PER_MS,
            number_at(sum, "migration_throughput_gbps"), title);
}

void omni_unified_memory_print(FILE *out, uint64_t pid, const json_t *report)
{
    const json_t *devices = json_at(report, "devices", NULL),
                 *summary = json_at(report, "summary", NULL);
    fprintf(out, "==%" PRIu64 "== Unified Memory profiling result:\n", pid);
    for (size_t i = 0; i < json_array_size(devices); i++) {
        const json_t *device = json_array_get(devices, i);
        fprintf(out, " Device \"%s (%zu)\"\n%9s  %11s  %11s  %11s  %11s  %12s  %20s  Name\n",
                json_string_value(json_at(device, "device_name", NULL)), i, "Count", "Avg Size",
                "Min Size", "Max Size", "Total Size", "Total Time", "Migration Throughput");
        for (size_t way = 0; way < COUNT_OF(directions); way++) {
            const json_t *sum = json_at(device, "migrations", directions[way].key, NULL);
            if (number_at(sum, "count") > 0)
                print_migrations(out, sum, directions[way].title);
        }
        fputc('\n', out);
    }
    fprintf(out, " Total Page Faults: %.0f\n", number_at(summary, "total_page_faults"));
    if (json_array_size(devices))
        fputs("\n Migration Triggers:\n", out);
    for (size_t i = 0; i < COUNT_OF(triggers); i++) {
        double count = number_at(json_at(summary, "migration_triggers", NULL), triggers[i].key);
        if (count > 0)
            fprintf(out, "   %-16s%10.0f\n", triggers[i].title, count);
    }
}
