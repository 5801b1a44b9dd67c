#include <math.h>

#include "analysis/views/views.h"
#include "analysis/waits/devices.h"
#include "capture/gpu/sensors.h"

struct counter_row {
    uint32_t scope;
    const char *name, *unit;
    char *device; // NULL unless it is of a GPU's sensor
    uint64_t count;
    double min, max, weighted_sum, weight;
    bool is_of_thread;
};
typedef VEC(struct counter_row) counter_row_vec;

static void sum_part(const struct profile *profile, const struct profile_part *part,
                     counter_row_vec *rows, struct map *index)
{
    for (uint32_t id = 1; id < counter_count(part->catalog); id++) {
        const struct counter_item *item = counter_at(part->catalog, id);
        const struct counter_total *total = &part->counters[id];
        if (!total->count || !part->filter->tracks[item->track])
            continue;
        const char *name = catalog_text(part->catalog, item->name);
        uint32_t scope = part->tracks[item->track].scope;
        const char *address = track_at(part->catalog, item->track)->kind == TRACK_SYSTEM
                                  ? sensed_device_address(part->catalog, name)
                                  : "";
        uint64_t key = hash_word(hash_bytes(name, strlen(name)) + scope) +
                       (*address ? (uintptr_t)part : 0),
                 place = map_get(index, key);
        if (!place) {
            VEC_PUSH(*rows, {.scope = scope,
                             .name = name,
                             .unit = catalog_text(part->catalog, item->unit),
                             .device = *address ? device_label(profile, part, address) : NULL,
                             .count = 0,
                             .min = INFINITY,
                             .max = -INFINITY});
            map_put(index, key, place = rows->count);
        }
        struct counter_row *row = &rows->items[place - 1];
        row->is_of_thread = track_at(part->catalog, item->track)->kind == TRACK_THREAD;
        row->count += total->count;
        row->min = fmin(row->min, total->min);
        row->max = fmax(row->max, total->max);
        row->weighted_sum += total->weighted_sum;
        row->weight += total->weight;
    }
}

static int row_order(const void *left, const void *right)
{
    const struct counter_row *a = left, *b = right;
    // The user's own counters, which have no unit, come first.
    return a->scope != b->scope     ? ORDER_OF(a->scope, b->scope)
           : !*a->unit != !*b->unit ? ORDER_OF(*a->unit, *b->unit)
           : a->device && b->device && text_equal(a->name, b->name)
               ? strverscmp(a->device, b->device)
               : strverscmp(a->name, b->name);
}

void view_counters(const struct profile *profile, struct table *table)
{
    counter_row_vec rows = {0};
    SCOPED(map_free) struct map index = {0};
    VEC_EACH (part, profile->parts)
        sum_part(profile, part, &rows, &index);
    VEC_SORT(rows, row_order);
    bool cuts_time = profile_cuts_time(profile) || profile_fact(profile, FACT_ATTACHED);
    scope_add_columns(profile, table);
    TABLE_COLUMNS(table, {"name", VALUE_TEXT, COLUMN_LABEL}, {"unit", VALUE_TEXT},
                  {"min", VALUE_REAL}, {"mean", VALUE_REAL}, {"max", VALUE_REAL},
                  {"count", VALUE_COUNT});
    bool has_devices = false;
    VEC_EACH (row, rows)
        has_devices |= row->device != NULL;
    if (has_devices)
        TABLE_COLUMNS(table, {"device", VALUE_TEXT});
    VEC_EACH (row, rows) {
        enum value_type unit = strcmp(row->unit, "ns") == 0      ? VALUE_NS
                               : strcmp(row->unit, "bytes") == 0 ? VALUE_BYTES
                                                                 : VALUE_NONE;
        table_add_row(table, 0)->is_of_whole_run =
            (cuts_time && text_equal(row->name, COUNTER_PEAK_MEMORY)) ||
            (profile->settings->thread.count && !row->is_of_thread);
        scope_put(profile, table, row->scope);
        table_put_text(table, row->name);
        table_put_text(table, row->unit);
        table_put_real(table, row->min, unit);
        table_put_real(table, fmin(fmax(row->weighted_sum / row->weight, row->min), row->max),
                       unit);
        table_put_real(table, row->max, unit);
        table_put_number(table, row->count);
        if (has_devices)
            table_put_text(table, row->device);
        free(row->device);
    }
    VEC_FREE(rows);
}
