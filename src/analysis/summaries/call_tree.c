#include "analysis/summaries/call_tree.h"

uint32_t call_tree_child(struct call_tree *tree, uint32_t parent, uint32_t function)
{
    uint32_t child = (uint32_t)map_get(&tree->children, key_pair(parent, function));
    if (child)
        return child;
    child = (uint32_t)tree->nodes.count;
    VEC_PUSH(tree->nodes, {.parent = parent,
                           .function = parent ? function : 0,
                           .scope = parent ? tree->nodes.items[parent].scope : function,
                           .next_sibling = tree->nodes.items[parent].first_child});
    tree->nodes.items[parent].first_child = child;
    map_put(&tree->children, key_pair(parent, function), child);
    return child;
}

static void add_traced(struct call_tree *tree, const struct profile_part *part)
{

    id_vec *places = VEC_ADD(tree->traced_nodes);
    VEC_REACH(*places, part->totals.nodes.count);
    for (uint32_t id = 1; id < part->totals.nodes.count; id++) {
        const struct node_total *item = part_node(part, id);
        if (!part->filter->tracks[item->track])
            continue;
        uint32_t parent = places->items[item->parent]
                              ? places->items[item->parent]
                              : call_tree_child(tree, 0, part->tracks[item->track].scope);
        places->items[id] = call_tree_child(tree, parent, part->functions[item->function]);
        struct call_figures *figures = &tree->nodes.items[places->items[id]].figures;
        figures->traced |= item->calls || item->total_ns;
        figures->calls += item->calls;
        figures->open_tails += item->open_tails;
        figures->traced_ns += item->total_ns;
        figures->traced_self_ns += item->total_ns;
        durations_merge(&figures->durations, &item->durations);
    }
}

bool call_tree_lacks_caller(const struct call_tree *tree, uint32_t index)
{
    const struct call_node *node = &tree->nodes.items[index];
    const struct known_function *function = &tree->profile.functions.items[node->function];
    return function->source && function->kind == FUNCTION_CODE && node->figures.traced &&
           (!tree->nodes.items[node->parent].function ||
            call_tree_lacks_caller(tree, node->parent));
}

uint32_t call_tree_anchor(const struct call_tree *tree, const struct weighted_stack *stack)
{
    uint32_t node = tree->traced_nodes.items[stack->part - tree->profile.parts.items]
                        .items[stack->weight->node];
    return node && !call_tree_lacks_caller(tree, node) ? node : 0;
}

void call_figures_add_stack(struct call_figures *figures, const struct weighted_stack *stack,
                            bool is_innermost)
{
    const struct weight_total *weight = stack->weight;
    uint64_t parked_ns = stack->track->parked ? weight->blocked_ns : 0;
    figures->samples += weight->samples;
    figures->cpu_ns += weight->cpu_ns;
    figures->blocked_ns += weight->blocked_ns;
    figures->parked_ns += parked_ns;
    if (is_innermost) {
        figures->self_samples += weight->samples;
        figures->self_cpu_ns += weight->cpu_ns;
        figures->self_blocked_ns += weight->blocked_ns;
        figures->self_parked_ns += parked_ns;
    }
}

// A traced function is not on the stack if it has left by a tail jump; then its caller may be.
static size_t frames_covered(const struct call_tree *tree, uint32_t anchor, const id_vec *functions)
{
    enum { MOST_TRIED = 64 }; // keeps deep recursion from taking the square of its depth
    for (int tried = 0; anchor && tried < MOST_TRIED;
         anchor = tree->nodes.items[anchor].parent, tried++)
        for (size_t i = functions->count; i; i--)
            if (functions->items[i - 1] == tree->nodes.items[anchor].function)
                return i;
    return 0;
}

// With --python-frames=false: below a traced Python function, the interpreter's frames down to its
// own say nothing.
static size_t frames_interpreted(const struct call_tree *tree, uint32_t anchor,
                                 const id_vec *functions)
{
    const struct known_function *known = tree->profile.functions.items;
    while (anchor && known[tree->nodes.items[anchor].function].kind != FUNCTION_PYTHON)
        anchor = tree->nodes.items[anchor].parent;
    return anchor ? frames_of_interpreter(&tree->profile, functions) : 0;
}

static void add_stack(void *context, const struct weighted_stack *stack)
{
    struct call_tree *tree = context;
    uint32_t anchor = call_tree_anchor(tree, stack);
    anchor = anchor ? anchor : call_tree_child(tree, 0, stack->track->scope);
    uint32_t node = anchor;
    bool in_partial = false;
    size_t covered = frames_covered(tree, anchor, &stack->functions),
           interpreted = frames_interpreted(tree, anchor, &stack->functions);
    for (size_t i = MAX(covered, interpreted); i < stack->functions.count; i++) {
        node = call_tree_child(tree, node, stack->functions.items[i]);
        in_partial |= tree->profile.functions.items[stack->functions.items[i]].partial;
    }
    for (uint32_t above = node; above; above = tree->nodes.items[above].parent)
        call_figures_add_stack(&tree->nodes.items[above].figures, stack, above == node);
    // A function that lost its probes would otherwise show as its caller's own time.
    struct call_figures *figures = &tree->nodes.items[anchor].figures;
    if (in_partial)
        figures->traced_self_ns = excess(figures->traced_self_ns, stack->weight->cpu_ns);
}

void call_tree_build_traced(struct call_tree *tree, const struct profile *profile)
{
    *tree = (struct call_tree){.profile = *profile};
    VEC_ADD(tree->nodes);
    VEC_EACH (part, profile->parts)
        add_traced(tree, part);
    VEC_EACH (node, tree->nodes) {
        struct call_figures *above = &tree->nodes.items[node->parent].figures;
        above->traced_self_ns = excess(above->traced_self_ns, node->figures.traced_ns);
    }
}

void call_tree_build(struct call_tree *tree, const struct profile *profile)
{
    call_tree_build_traced(tree, profile);
    profile_each_stack(profile, add_stack, tree);
    map_free(&tree->children);
}

static void release(void *tree)
{
    call_tree_free(tree);
    free(tree);
}

static enum cached kind_of_tree(const struct profile *profile)
{
    return profile_cuts_stacks(profile) ? CACHED_CALL_TREE_TO_MPI : CACHED_CALL_TREE;
}

const struct call_tree *profile_call_tree_if_built(const struct profile *profile)
{
    return profile_cached(profile, kind_of_tree(profile));
}

const struct call_tree *profile_call_tree(const struct profile *profile)
{
    enum cached kind = kind_of_tree(profile);
    if (!profile_cached(profile, kind))
        call_tree_build(profile_keep(profile, kind, NEW(struct call_tree), release), profile);
    return profile_cached(profile, kind);
}

void call_tree_free(struct call_tree *tree)
{
    VEC_EACH (places, tree->traced_nodes)
        VEC_FREE(*places);
    VEC_FREE(tree->traced_nodes);
    VEC_FREE(tree->nodes);
    map_free(&tree->children);
}

void call_tree_walk(const struct call_tree *tree,
                    bool (*enter)(void *, uint32_t node, unsigned depth),
                    void (*leave)(void *, uint32_t node), void *context)
{
    const struct call_node *nodes = tree->nodes.items;
    unsigned depth = 0;
    for (uint32_t node = nodes[0].first_child; node;) {
        if (enter(context, node, depth) && nodes[node].first_child) {
            node = nodes[node].first_child;
            depth++;
            continue;
        }
        for (; node; node = nodes[node].parent, depth--) {
            if (leave)
                leave(context, node);
            if (nodes[node].next_sibling)
                break;
        }
        node = nodes[node].next_sibling;
    }
}

uint64_t call_figures_total_ns(const struct call_figures *figures,
                               const struct known_function *function)
{
    return figures->traced && !function->partial ? figures->traced_ns
                                                 : MAX(figures->cpu_ns, figures->traced_ns);
}

uint64_t call_figures_self_ns(const struct call_figures *figures,
                              const struct known_function *function)
{
    return figures->traced && !function->partial
               ? figures->traced_self_ns
               : MAX(figures->self_cpu_ns, figures->traced_self_ns);
}

void call_figures_add_columns(struct table *table)
{
    TABLE_COLUMNS(table, {"calls", VALUE_COUNT}, {"total_ns", VALUE_NS}, {"self_ns", VALUE_NS},
                  {"mean_ns", VALUE_NS}, {"min_ns", VALUE_NS, COLUMN_MINOR},
                  {"max_ns", VALUE_NS, COLUMN_MINOR}, {"stddev_ns", VALUE_NS, COLUMN_MINOR},
                  {"samples", VALUE_COUNT}, {"self_samples", VALUE_COUNT, COLUMN_MINOR},
                  {"blocked_ns", VALUE_NS}, {"self_blocked_ns", VALUE_NS, COLUMN_MINOR},
                  {"cpu_ns", VALUE_NS, COLUMN_MINOR}, {"self_cpu_ns", VALUE_NS, COLUMN_MINOR},
                  {"parked_ns", VALUE_NS, COLUMN_MINOR}, {"open_tails", VALUE_COUNT, COLUMN_MINOR},
                  {"partial", VALUE_FLAG});
}

void call_figures_put(struct table *table, const struct call_figures *figures,
                      const struct known_function *function)
{
    const struct durations *durations = &figures->durations;
    bool timed = durations->count > 0;
    table_put_number_if(table, figures->traced, figures->calls);
    table_put_number(table, call_figures_total_ns(figures, function));
    table_put_number(table, call_figures_self_ns(figures, function));
    table_put_number_if(table, timed, timed ? durations->sum_ns / durations->count : 0);
    table_put_number_if(table, timed, durations->min_ns);
    table_put_number_if(table, timed, durations->max_ns);
    table_put_number_if(table, timed, durations_stddev_ns(durations));
    table_put_number(table, figures->samples);
    table_put_number(table, figures->self_samples);
    table_put_number(table, figures->blocked_ns);
    table_put_number(table, figures->self_blocked_ns);
    table_put_number(table, figures->cpu_ns);
    table_put_number(table, figures->self_cpu_ns);
    table_put_number(table, figures->parked_ns);
    table_put_number_if(table, figures->traced, figures->open_tails);
    table_put_number(table, function->partial || function->lacks_calls);
}
