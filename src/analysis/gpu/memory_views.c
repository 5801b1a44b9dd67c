// The memory that GPU runtimes gave out, and what became of managed memory, by allocation site.
#include "analysis/gpu/launches.h"
#include "analysis/views/views.h"
#include "analysis/waits/devices.h"

#define TEXT_ROWS 30

struct memory_row {
    uint32_t scope, kind, device, site, stack; // the last three are texts
    uint32_t has_stack;
    uint64_t values[TALLY_VALUES];
};

struct memory_rows {
    struct strings texts;
    VEC(struct memory_row) rows;
};

static void memory_rows_free(struct memory_rows *sums)
{
    strings_free(&sums->texts);
    VEC_FREE(sums->rows);
}

static struct memory_row row_of(struct memory_rows *sums, const struct profile *profile,
                                const struct profile_part *part, const struct tally_item *tally)
{
    id_vec frames = {0};
    struct user_place place = runtime_call_place(profile, part, tally->stack, &frames);
    SCOPED_MEMORY char *site = place_text(profile, place),
                       *stack = frames_text(profile, part, &frames),
                       *device =
                           device_label(profile, part, catalog_text(part->catalog, tally->name));
    VEC_FREE(frames);
    return (struct memory_row){.scope = part->tracks[tally->track].scope,
                               .kind = (uint32_t)(tally->number % MEMORY_KINDS),
                               .device = strings_add(&sums->texts, device),
                               .site = strings_add(&sums->texts, site),
                               .stack = strings_add(&sums->texts, stack),
                               .has_stack = tally->stack != 0};
}

static void sum_tallies(struct memory_rows *sums, const struct profile *profile,
                        enum tally_kind kind)
{
    SCOPED(map_free) struct map index = {0};
    VEC_EACH (part, profile->parts) {
        for (uint32_t id = 1; id < tally_count(part->catalog); id++) {
            const struct tally_item *tally = tally_at(part->catalog, id);
            if (tally->kind != kind || !part->filter->tracks[tally->track])
                continue;
            struct memory_row row = row_of(sums, profile, part, tally);
            uint64_t key = hash_bytes(&row, offsetof(struct memory_row, values));
            if (!map_get(&index, key)) {
                VEC_PUSH(sums->rows, row);
                map_put(&index, key, sums->rows.count);
            }
            uint64_t *values = sums->rows.items[map_get(&index, key) - 1].values;
            for (unsigned i = 0; i < TALLY_VALUES; i++)
                values[i] = kind == TALLY_DEVICE_MEMORY && i == HEAP_PEAK_BYTES
                                ? MAX(values[i], tally->values[i])
                                : values[i] + tally->values[i];
        }
    }
}

static void put_site(struct table *table, const struct memory_rows *sums,
                     const struct memory_row *row, const char *without_stack)
{
    table_put_text(table, row->has_stack ? strings_text(&sums->texts, row->site) : without_stack);
    table_put_text(table, strings_text(&sums->texts, row->stack));
}

void view_gpu_memory(const struct profile *profile, struct table *table)
{
    static const char *const kinds[MEMORY_KINDS] = {[MEMORY_DEVICE] = "device",
                                                    [MEMORY_PINNED] = "pinned",
                                                    [MEMORY_MANAGED] = "managed",
                                                    [MEMORY_MAPPED] = "mapped"};
    SCOPED(memory_rows_free) struct memory_rows sums = {0};
    sum_tallies(&sums, profile, TALLY_DEVICE_MEMORY);
    scope_add_columns(profile, table);
    TABLE_COLUMNS(table, {"device", VALUE_TEXT}, {"kind", VALUE_TEXT}, {"allocations", VALUE_COUNT},
                  {"allocated_bytes", VALUE_BYTES}, {"frees", VALUE_COUNT},
                  {"unfreed_bytes", VALUE_BYTES}, {"peak_bytes", VALUE_BYTES},
                  {"site", VALUE_TEXT, COLUMN_LABEL}, {"stack", VALUE_TEXT, COLUMN_MINOR});
    VEC_EACH (row, sums.rows) {
        table_add_row(table, (double)row->values[HEAP_PEAK_BYTES] + !row->has_stack);
        scope_put(profile, table, row->scope);
        table_put_text(table, strings_text(&sums.texts, row->device));
        table_put_text(table, kinds[row->kind]);
        for (unsigned i = HEAP_ALLOCATIONS; i <= HEAP_PEAK_BYTES; i++)
            table_put_number(table, row->values[i]);
        put_site(table, &sums, row, WHOLE_ROW_NAME);
    }
    table_keep_major(table, TEXT_ROWS);
}

void view_migrations(const struct profile *profile, struct table *table)
{
    SCOPED(memory_rows_free) struct memory_rows sums = {0};
    sum_tallies(&sums, profile, TALLY_UNIFIED);
    scope_add_columns(profile, table);
    TABLE_COLUMNS(table, {"device", VALUE_TEXT}, {"total_ns", VALUE_NS},
                  {"to_device_bytes", VALUE_BYTES}, {"to_host_bytes", VALUE_BYTES},
                  {"peer_bytes", VALUE_BYTES}, {"device_faults", VALUE_COUNT},
                  {"host_faults", VALUE_COUNT}, {"site", VALUE_TEXT, COLUMN_LABEL},
                  {"stack", VALUE_TEXT, COLUMN_MINOR});
    VEC_EACH (row, sums.rows) {
        uint64_t any = 0;
        for (unsigned i = 0; i <= UNIFIED_TIME; i++)
            any |= row->values[i];
        // Not every tracer reports these events, so zeros would claim too much.
        if (!any)
            continue;
        table_add_row(table, (double)row->values[UNIFIED_TIME]);
        scope_put(profile, table, row->scope);
        table_put_text(table, strings_text(&sums.texts, row->device));
        table_put_number(table, row->values[UNIFIED_TIME]);
        for (unsigned i = 0; i < UNIFIED_TIME; i++)
            table_put_number(table, row->values[i]);
        put_site(table, &sums, row, "(unknown)");
    }
    table_keep_major(table, TEXT_ROWS);
}
