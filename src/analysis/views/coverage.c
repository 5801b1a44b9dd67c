// A line of a function ran as often as the busiest of its blocks. Runs add up.
#include "analysis/views/views.h"

struct covered_row {
    uint32_t function;
    const char *file;
    uint64_t line, address;
    uint64_t count, calls;
    bool is_entry;
    uint64_t copy, count_in_copy; // the capture's function that was seen last, and its share
};
typedef VEC(struct covered_row) covered_row_vec;

static void sum_part(const struct profile_part *part, covered_row_vec *rows, struct map *index,
                     uint64_t *copies)
{
    for (uint32_t id = 1; id < coverage_count(part->catalog); id++) {
        const struct coverage_item *item = coverage_at(part->catalog, id);
        const char *file = catalog_text(part->catalog, item->file);
        // A function's items begin with its entry. Clones and static twins share a name, and add
        // up.
        *copies += item->is_entry;
        const uint64_t identity[] = {part->functions[item->function],
                                     hash_bytes(file, strlen(file)),
                                     *file ? item->line : item->address};
        uint64_t key = hash_bytes(identity, sizeof identity), place = map_get(index, key);
        if (!place) {
            VEC_PUSH(*rows, {.function = part->functions[item->function],
                             .file = file,
                             .line = item->line,
                             .address = item->address});
            map_put(index, key, place = rows->count);
        }
        struct covered_row *row = &rows->items[place - 1];
        row->count_in_copy = row->copy == *copies ? row->count_in_copy : 0;
        row->copy = *copies;
        row->count += excess(item->count, row->count_in_copy);
        row->count_in_copy = MAX(row->count_in_copy, item->count);
        row->is_entry |= item->is_entry != 0;
        row->calls += item->is_entry ? item->count : 0;
    }
}

static int row_order(const void *left, const void *right)
{
    const struct covered_row *a = left, *b = right;
    int by_file = !*a->file != !*b->file ? !*a->file - !*b->file : strcmp(a->file, b->file);
    return by_file              ? by_file
           : a->line != b->line ? ORDER_OF(a->line, b->line)
                                : ORDER_OF(a->address, b->address);
}

void view_coverage(const struct profile *profile, struct table *table)
{
    covered_row_vec rows = {0};
    SCOPED(map_free) struct map index = {0};
    uint64_t copies = 0;
    VEC_EACH (part, profile->parts)
        sum_part(part, &rows, &index, &copies);
    VEC_SORT(rows, row_order);
    TABLE_COLUMNS(table, {"module", VALUE_TEXT}, {"function", VALUE_TEXT, COLUMN_LABEL},
                  {"file", VALUE_TEXT, COLUMN_LABEL}, {"line", VALUE_ID}, {"count", VALUE_COUNT},
                  {"calls", VALUE_COUNT, COLUMN_MINOR}, {"address", VALUE_ID, COLUMN_MINOR});
    VEC_EACH (row, rows) {
        const struct known_function *function = &profile->functions.items[row->function];
        table_add_row(table, 0);
        table_put_text(table, function->module);
        table_put_text(table, function->name);
        table_put_text(table, row->file);
        table_put_number(table, row->line);
        table_put_number(table, row->count);
        table_put_number_if(table, row->is_entry, row->calls);
        table_put_number(table, row->address);
    }
    VEC_FREE(rows);
}
