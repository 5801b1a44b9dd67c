#include "analysis/summaries/call_tree.h"
#include "analysis/views/views.h"

#define TEXT_ROWS 40

struct line_row {
    uint32_t scope, function;
    const char *file;
    uint64_t line, last_stack;
    uint64_t native_ns; // of a Python line: in the native code that it calls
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
    bool is_below_python = true;
    for (size_t i = stack->frames.count; i--;) {
        const struct frame_item *frame = frame_at(stack->part->catalog, stack->frames.items[i]);
        const char *file = catalog_text(stack->part->catalog, frame->file);
        const uint64_t identity[] = {stack->track->scope, stack->functions.items[i],
                                     hash_bytes(file, strlen(file)), frame->line};
        uint64_t key = hash_bytes(identity, sizeof identity), place = map_get(&work->index, key);
        if (!place) {
            VEC_PUSH(work->rows, {.scope = stack->track->scope,
                                  .function = stack->functions.items[i],
                                  .file = *file ? file : NULL,
                                  .line = frame->line});
            map_put(&work->index, key, place = work->rows.count);
        }
        struct line_row *row = &work->rows.items[place - 1];
        if (row->last_stack != work->stacks)
            call_figures_add_stack(&row->figures, stack, i + 1 == stack->frames.count);
        row->last_stack = work->stacks;
        if (function_at(stack->part->catalog, frame->function)->kind == FUNCTION_PYTHON &&
            EXCHANGE(is_below_python, false) && i + 1 < stack->frames.count)
            row->native_ns +=
                stack->weight->cpu_ns + (stack->track->parked ? 0 : stack->weight->blocked_ns);
    }
}

static void release(void *work)
{
    VEC_FREE(((struct summing *)work)->rows);
    free(work);
}

// The web report shows them twice: as a table, and beside the source.
static const struct summing *line_rows(const struct profile *profile)
{
    struct summing *work = profile_cached(profile, CACHED_LINE_ROWS);
    if (work)
        return work;
    work = profile_keep(profile, CACHED_LINE_ROWS, NEW(struct summing), release);
    struct profile with_whole_stacks = *profile;
    with_whole_stacks.ends_stacks_at_mpi = false;
    profile_each_stack(&with_whole_stacks, take_stack, work);
    map_free(&work->index);
    return work;
}

void view_lines(const struct profile *profile, struct table *table)
{
    scope_add_columns(profile, table);
    TABLE_COLUMNS(table, {"file", VALUE_TEXT, COLUMN_LABEL}, {"line", VALUE_ID},
                  {"function", VALUE_TEXT, COLUMN_LABEL}, {"module", VALUE_TEXT, COLUMN_MINOR},
                  {"total_ns", VALUE_NS}, {"self_ns", VALUE_NS}, {"samples", VALUE_COUNT},
                  {"self_samples", VALUE_COUNT}, {"blocked_ns", VALUE_NS});
    VEC_EACH (row, line_rows(profile)->rows) {
        const struct call_figures *figures = &row->figures;
        table_add_row(table, (double)(row->native_ns + figures->self_cpu_ns +
                                      figures->self_blocked_ns - figures->self_parked_ns) +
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
    table_keep_major(table, TEXT_ROWS);
}
