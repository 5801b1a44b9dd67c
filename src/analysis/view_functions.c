#include "analysis/call_tree.h"
#include "analysis/views.h"

#define TEXT_ROWS 40

struct function_row {
    uint32_t scope, function;
    uint32_t open_count; // how often it is on the path being walked
    uint64_t last_stack; // so that a stack counts once, however often the function is on it
    struct call_figures figures;
};

struct summing {
    struct call_tree tree;
    VEC(struct function_row) rows;
    struct map index;
    uint64_t stacks;
};

static struct function_row *row_for(struct summing *work, uint32_t scope, uint32_t function)
{
    uint64_t place = map_get(&work->index, key_pair(scope, function));
    if (!place) {
        VEC_PUSH(work->rows, {scope, function});
        map_put(&work->index, key_pair(scope, function), place = work->rows.count);
    }
    return &work->rows.items[place - 1];
}

static bool enter_node(void *context, uint32_t index, UNUSED unsigned depth)
{
    struct summing *work = context;
    const struct call_node *node = &work->tree.nodes.items[index];
    if (!node->figures.traced)
        return true;
    struct function_row *row = row_for(work, node->scope, node->function);
    row->figures.traced = true;
    row->figures.calls += node->figures.calls;
    row->figures.open_tails += node->figures.open_tails;
    row->figures.traced_self_ns += node->figures.traced_self_ns;
    row->figures.traced_ns += row->open_count++ ? 0 : node->figures.traced_ns;
    call_statistics_merge(&row->figures.durations, &node->figures.durations);
    return true;
}

static void leave_node(void *context, uint32_t index)
{
    struct summing *work = context;
    const struct call_node *node = &work->tree.nodes.items[index];
    if (node->figures.traced)
        row_for(work, node->scope, node->function)->open_count--;
}

static void count_once(struct summing *work, const struct weighted_stack *stack, uint32_t function,
                       bool is_innermost)
{
    struct function_row *row = row_for(work, stack->track->scope, function);
    if (row->last_stack != work->stacks)
        call_figures_add_stack(&row->figures, stack, is_innermost);
    row->last_stack = work->stacks;
}

static void take_stack(void *context, const struct weighted_stack *stack)
{
    struct summing *work = context;
    work->stacks++;
    for (size_t i = stack->functions.count; i--;)
        count_once(work, stack, stack->functions.items[i], i + 1 == stack->functions.count);
    // Regions and loops are on no stack.
    uint32_t anchor = call_tree_anchor(&work->tree, stack);
    for (const struct call_node *node = &work->tree.nodes.items[anchor]; node->function;
         node = &work->tree.nodes.items[node->parent])
        count_once(work, stack, node->function, false);
}

static double rank_of(const struct call_figures *figures, const struct known_function *function)
{
    uint64_t self_ns = call_figures_self_ns(figures, function),
             total_ns = call_figures_total_ns(figures, function);
    // Measured times hold the waits already.
    uint64_t active_ns = figures->traced && !function->partial
                             ? excess(self_ns, figures->parked_ns)
                             : self_ns + figures->self_blocked_ns - figures->self_parked_ns;
    return (double)active_ns + 1e-9 * (double)total_ns;
}

void view_functions(const struct profile *profile, struct table *table)
{
    static const char *const kind_names[] = {"function", "region", "loop", "instant", "progress"};
    struct summing work = {0};
    call_tree_build(&work.tree, profile);
    call_tree_walk(&work.tree, enter_node, leave_node, &work);
    profile_each_stack(profile, take_stack, &work);

    scope_add_columns(profile, table);
    TABLE_COLUMNS(table, {"name", VALUE_TEXT, COLUMN_LABEL}, {"module", VALUE_TEXT});
    call_figures_add_columns(table);
    TABLE_COLUMNS(table, {"kind", VALUE_TEXT, COLUMN_MINOR}, {"file", VALUE_TEXT, COLUMN_MINOR},
                  {"line", VALUE_ID, COLUMN_MINOR});
    VEC_EACH (row, work.rows) {
        const struct known_function *function = &profile->functions.items[row->function];
        table_add_row(table, rank_of(&row->figures, function));
        scope_put(profile, table, row->scope);
        table_put_text(table, function->name);
        table_put_text(table, function->module);
        call_figures_put(table, &row->figures, function);
        table_put_text(table, function->kind < COUNT_OF(kind_names) ? kind_names[function->kind]
                                                                    : "other");
        table_put_text(table, function->file);
        table_put_number_if(table, function->file, function->line);
    }
    table_sort_by_rank(table);
    for (size_t i = TEXT_ROWS; i < table->rows.count; i++)
        table->rows.items[i].minor = true;
    call_tree_free(&work.tree);
    VEC_FREE(work.rows);
    map_free(&work.index);
}
