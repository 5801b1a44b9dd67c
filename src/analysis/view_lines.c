#include "analysis/call_tree.h"
#include "analysis/views.h"

#define TEXT_ROWS 40

struct line_row {
    uint32_t scope, function;
    const char *file;
    uint64_t line, last_stack;
    struct call_figures figures;
};

struct summing {
    VEC(struct line_row) rows;
    struct map index;
    uint64_t stacks;
};

static void take_stack(void *context, const struct weighted_stack *stack)
{
    struct summing *work = context;
    work->stacks++;
    for (size_t i = stack->frames.count; i--;) {
        const struct frame_item *frame = frame_at(stack->part->catalog, stack->frames.items[i]);
        const char *file = catalog_text(stack->part->catalog, frame->file);
        const uint64_t identity[] = {stack->track->scope, stack->functions.items[i],
                                     hash_bytes(file, strlen(file)), frame->line};
        uint64_t key = hash_bytes(identity, sizeof identity), place = map_get(&work->index, key);
        if (!place) {
            VEC_PUSH(work->rows, {stack->track->scope, stack->functions.items[i],
                                  *file ? file : NULL, frame->line});
            map_put(&work->index, key, place = work->rows.count);
        }
        struct line_row *row = &work->rows.items[place - 1];
        if (row->last_stack != work->stacks)
            call_figures_add_stack(&row->figures, stack, i + 1 == stack->frames.count);
        row->last_stack = work->stacks;
    }
}

void view_lines(const struct profile *profile, struct table *table)
{
    struct summing work = {0};
    profile_each_stack(profile, take_stack, &work);
    scope_add_columns(profile, table);
    TABLE_COLUMNS(table, {"file", VALUE_TEXT, COLUMN_LABEL}, {"line", VALUE_ID},
                  {"function", VALUE_TEXT, COLUMN_LABEL}, {"module", VALUE_TEXT, COLUMN_MINOR},
                  {"total_ns", VALUE_NS}, {"self_ns", VALUE_NS}, {"samples", VALUE_COUNT},
                  {"self_samples", VALUE_COUNT}, {"blocked_ns", VALUE_NS});
    VEC_EACH (row, work.rows) {
        const struct call_figures *figures = &row->figures;
        table_add_row(table, (double)(figures->self_cpu_ns + figures->self_blocked_ns -
                                      figures->self_parked_ns) +
                                 1e-9 * (double)figures->cpu_ns);
        scope_put(profile, table, row->scope);
        table_put_text(table, row->file ? row->file : "");
        table_put_number(table, row->line);
        table_put_text(table, profile->functions.items[row->function].name);
        table_put_text(table, profile->functions.items[row->function].module);
        const uint64_t numbers[] = {figures->cpu_ns, figures->self_cpu_ns, figures->samples,
                                    figures->self_samples, figures->blocked_ns};
        for (size_t i = 0; i < COUNT_OF(numbers); i++)
            table_put_number(table, numbers[i]);
    }
    table_sort_by_rank(table);
    for (size_t i = TEXT_ROWS; i < table->rows.count; i++)
        table->rows.items[i].minor = true;
    VEC_FREE(work.rows);
    map_free(&work.index);
}
