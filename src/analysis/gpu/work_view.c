

#include "analysis/gpu/work_view.h"

#include "analysis/views/views.h"
#include "analysis/waits/devices.h"

#define TEXT_ROWS 40
#define IDLE_CAUSES 5

struct work_row {
    const char *device;
    const struct profile_part *part;
    uint32_t scope, function;
    uint64_t kind;
    struct durations durations;
    uint64_t bytes, delayed_count, delay_ns;
};

typedef VEC(struct work_row) work_row_vec;

static work_row_vec sum_work(const struct profile *profile, bool by_device)
{
    work_row_vec rows = {0};
    SCOPED(map_free) struct map index = {0};
    VEC_EACH (part, profile->parts) {
        VEC_EACH (work, part->totals.works) {
            const struct track_item *queue = track_at(part->catalog, work->track);
            struct work_row row = {.device =
                                       by_device ? catalog_text(part->catalog, queue->command) : "",
                                   .part = by_device && work->kind != OPERATION_RANGE ? part : NULL,
                                   .scope = part->tracks[queue->parent].scope,
                                   .function = part->functions[work->function],
                                   .kind = work->kind};
            uint64_t key = hash_bytes(row.device, strlen(row.device)) +
                           hash_word(key_pair(row.scope, row.function)) +
                           hash_word(hash_word((uintptr_t)row.part) + row.kind);
            if (!part->filter->tracks[work->track] || !work->durations.count)
                continue;
            if (!map_get(&index, key)) {
                VEC_PUSH(rows, row);
                map_put(&index, key, rows.count);
            }
            struct work_row *sum = &rows.items[map_get(&index, key) - 1];
            durations_merge(&sum->durations, &work->durations);
            sum->bytes += work->bytes;
            sum->delayed_count += work->delayed_count;
            sum->delay_ns += work->delay_ns;
        }
    }
    return rows;
}

static void put_work(const struct profile *profile, struct table *table, const struct work_row *row)
{
    static const char *const kinds[OPERATION_KINDS] = {"kernel", "copy", "range"};
    const struct durations *durations = &row->durations;
    table_add_row(table, (double)durations->sum_ns);
    scope_put(profile, table, row->scope);
    SCOPED_MEMORY char *device = row->part ? device_label(profile, row->part, row->device) : NULL;
    table_put_text(table, device ? device : row->device);
    table_put_text(table, kinds[row->kind]);
    table_put_text(table, profile->functions.items[row->function].name);
    table_put_number(table, durations->count);
    table_put_number(table, durations->sum_ns);
    table_put_number(table, durations->sum_ns / MAX(durations->count, 1));
    table_put_number(table, durations->min_ns);
    table_put_number(table, durations->max_ns);
    table_put_number(table, durations_stddev_ns(durations));
    table_put_number_if(table, row->bytes, row->bytes);
    table_put_number_if(table, row->bytes,
                        (uint64_t)((__uint128_t)row->bytes * NS_PER_S / MAX(durations->sum_ns, 1)));
    table_put_number_if(table, row->delayed_count, row->delay_ns / MAX(row->delayed_count, 1));
}

static void put_idle(struct table *table, const char *device, const char *kind, const char *name,
                     uint64_t gaps, uint64_t ns)
{
    table_add_row(table, -(double)table->rows.count);
    table_put_text(table, device);
    table_put_text(table, kind);
    table_put_text(table, name);
    table_put_number_if(table, gaps, gaps);
    table_put_number(table, ns);
    while (table->cells.count % table->columns.count)
        table_put_cell(table, (struct cell){0});
}

static void put_works(const struct profile *profile, struct table *table, bool by_device)
{
    scope_add_columns(profile, table);
    TABLE_COLUMNS(table, {"device", VALUE_TEXT}, {"kind", VALUE_TEXT},
                  {"name", VALUE_TEXT, COLUMN_LABEL}, {"calls", VALUE_COUNT},
                  {"total_ns", VALUE_NS}, {"mean_ns", VALUE_NS}, {"min_ns", VALUE_NS, COLUMN_MINOR},
                  {"max_ns", VALUE_NS, COLUMN_MINOR}, {"stddev_ns", VALUE_NS, COLUMN_MINOR},
                  {"bytes", VALUE_BYTES, COLUMN_MINOR}, {"bytes_per_s", VALUE_BYTES},
                  {"delay_ns", VALUE_NS});
    work_row_vec rows = sum_work(profile, by_device);
    VEC_EACH (row, rows)
        put_work(profile, table, row);
    VEC_FREE(rows);
    table_keep_major(table, TEXT_ROWS);
}

void view_work_of_all_devices(const struct profile *profile, struct table *table)
{
    put_works(profile, table, false);
}

void view_gpu(const struct profile *profile, struct table *table)
{
    put_works(profile, table, true);
    if (profile->settings->per != PER_RUN)
        return;
    VEC_EACH (device, *profile_devices(profile)) {
        const char *name = device->name;
        put_idle(table, name, "idle", WHOLE_ROW_NAME, device->gaps,
                 device->active_ns - device->busy_ns);
        if (device->unused_ns)
            put_idle(table, name, "unused", WHOLE_ROW_NAME, 0, device->unused_ns);
        for (size_t i = 0; i < MIN(device->causes.count, IDLE_CAUSES); i++)
            put_idle(table, name, "idle while in",
                     profile->functions.items[device->causes.items[i].function].name, 0,
                     device->causes.items[i].ns);
    }
}
