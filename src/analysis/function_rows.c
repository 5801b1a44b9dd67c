#include "analysis/function_rows.h"

struct summing {
    struct call_tree tree;
    function_row_vec rows;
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

// Where their time belongs in the tree is not known, so it stays in their callers' own time too.
static void add_unsliced(struct summing *work, const struct profile_part *part)
{
    for (uint32_t id = 1; id < tally_count(part->catalog); id++) {
        const struct tally_item *tally = tally_at(part->catalog, id);
        if (!profile_counts_unsliced(work->tree.profile, part, tally))
            continue;
        struct call_figures *figures =
            &row_for(work, part->tracks[tally->track].scope, part->functions[tally->function])
                 ->figures;
        figures->traced = true;
        figures->calls += tally->values[CALLS_COUNT] + tally->values[CALLS_FOLDED];
        figures->traced_ns += tally->values[CALLS_TIME];
        figures->traced_self_ns += function_is_hooked(function_at(part->catalog, tally->function))
                                       ? tally->values[CALLS_TIME]
                                       : 0;
    }
}

function_row_vec function_rows_sum(const struct profile *profile)
{
    struct summing work = {0};
    call_tree_build(&work.tree, profile);
    call_tree_walk(&work.tree, enter_node, leave_node, &work);
    profile_each_stack(profile, take_stack, &work);
    VEC_EACH (part, profile->parts)
        add_unsliced(&work, part);
    call_tree_free(&work.tree);
    map_free(&work.index);
    return work.rows;
}
