#include "unwind/rule_table.h"

static struct bytes table_bytes(const struct rule_table *table, uint64_t offset, uint64_t size)
{
    struct cursor in = cursor_over((struct bytes){(const uint8_t *)table, table->size});
    cursor_bytes(&in, offset);
    return cursor_bytes(&in, size);
}

bool rule_table_find(const struct rule_table *table, uint64_t bias, uint64_t pc, struct fde *fde)
{
    size_t low = 0,
           high = MIN(table->count, excess(table->size, sizeof *table) / sizeof *table->ranges);
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (table->ranges[middle].start <= pc - bias)
            low = middle + 1;
        else
            high = middle;
    }
    const struct rule_range *range = low ? &table->ranges[low - 1] : NULL;
    if (!range || pc - bias - range->start >= range->size)
        return false;
    *fde = (struct fde){.start = bias + range->start,
                        .end = bias + range->start + range->size,
                        .code_scale = range->code_scale,
                        .data_scale = range->data_scale,
                        .initial_program =
                            table_bytes(table, range->initial_program, range->initial_program_size),
                        .program = table_bytes(table, range->program, range->program_size),
                        .is_signal_frame = range->is_signal_frame};
    return true;
}
