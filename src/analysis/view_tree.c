#include "analysis/call_tree.h"
#include "analysis/views.h"
#include "base/patterns.h"

// Following every caller of every node would take the square of the depth.
#define MAX_BOTTOM_UP_DEPTH 64
#define MINOR_SHARE 0.005

struct listing {
    const struct profile *profile;
    struct call_tree *tree;
    struct table *table;
    uint64_t *ids; // of the nodes' rows
    bool *wanted;
    double whole_ns;
};

static const struct known_function *function_of(const struct call_tree *tree,
                                                const struct call_node *node)
{
    return &tree->profile->functions.items[node->function];
}

static double weight_of(const struct call_tree *tree, const struct call_node *node)
{
    const struct call_figures *figures = &node->figures;
    uint64_t total_ns = call_figures_total_ns(figures, function_of(tree, node));
    return (double)MAX(excess(total_ns, figures->traced ? figures->parked_ns : 0),
                       figures->cpu_ns + figures->blocked_ns - figures->parked_ns);
}

// Each node's own time goes to its function as a root, and on through its callers.
static void invert(const struct call_tree *tree, struct call_tree *inverted)
{
    *inverted = (struct call_tree){tree->profile};
    VEC_ADD(inverted->nodes);
    VEC_EACH (node, tree->nodes) {
        const struct call_figures *own = &node->figures;
        if (!node->function || call_tree_is_adrift(tree, (uint32_t)(node - tree->nodes.items)) ||
            !(own->traced || own->self_samples || own->self_blocked_ns))
            continue;
        uint32_t place = call_tree_child(inverted, 0, node->scope);
        const struct call_node *caller = node;
        for (int depth = 0; caller->function && depth < MAX_BOTTOM_UP_DEPTH;
             depth++, caller = &tree->nodes.items[caller->parent]) {
            place = call_tree_child(inverted, place, caller->function);
            struct call_figures *figures = &inverted->nodes.items[place].figures;
            uint64_t self_ns = call_figures_self_ns(own, function_of(tree, node));
            figures->traced |= own->traced;
            figures->calls += own->calls;
            figures->traced_ns += self_ns;
            figures->samples += own->self_samples;
            figures->cpu_ns += own->self_cpu_ns;
            figures->blocked_ns += own->self_blocked_ns;
            figures->parked_ns += own->self_parked_ns;
            if (depth)
                continue;
            figures->traced_self_ns += self_ns;
            figures->self_samples += own->self_samples;
            figures->self_cpu_ns += own->self_cpu_ns;
            figures->self_blocked_ns += own->self_blocked_ns;
            call_statistics_merge(&figures->durations, &own->durations);
        }
    }
}

static int lightest_first(const void *a, const void *b, void *context)
{
    const struct call_tree *tree = context;
    return ORDER_OF(weight_of(tree, &tree->nodes.items[*(const uint32_t *)a]),
                    weight_of(tree, &tree->nodes.items[*(const uint32_t *)b]));
}

static void sort_children(struct call_tree *tree)
{
    SCOPED_MEMORY uint32_t *order = NEW_ARRAY(uint32_t, tree->nodes.count);
    for (uint32_t i = 0; i < tree->nodes.count; i++) {
        order[i] = i;
        tree->nodes.items[i].first_child = 0;
    }
    qsort_r(order + 1, tree->nodes.count - 1, sizeof *order, lightest_first, tree);
    for (size_t i = 1; i < tree->nodes.count; i++) {
        struct call_node *node = &tree->nodes.items[order[i]];
        node->next_sibling = tree->nodes.items[node->parent].first_child;
        tree->nodes.items[node->parent].first_child = order[i];
    }
}

// Those that match, with all above and below them.
static bool *choose_nodes(const struct call_tree *tree)
{
    SCOPED(patterns_free) patterns names = {0};
    error_free(patterns_compile(&names, &tree->profile->settings->name));
    bool *wanted = NEW_ARRAY(bool, tree->nodes.count);
    for (size_t i = 1; i < tree->nodes.count; i++) {
        const struct call_node *node = &tree->nodes.items[i];
        wanted[i] = !names.count || wanted[node->parent] ||
                    (node->function && patterns_match(&names, function_of(tree, node)->name));
    }
    for (size_t i = tree->nodes.count; --i;)
        wanted[tree->nodes.items[i].parent] |= wanted[i];
    return wanted;
}

static bool list_node(void *context, uint32_t index, unsigned depth)
{
    struct listing *listing = context;
    const struct call_node *node = &listing->tree->nodes.items[index];
    const struct call_figures *figures = &node->figures;
    struct table *table = listing->table;
    if (!node->function || !listing->wanted[index])
        return listing->wanted[index];
    // Outside the time range, a traced call leaves an empty node.
    if ((!figures->traced && !figures->samples && !figures->blocked_ns) ||
        (!listing->profile->settings->bottom_up && !figures->samples && !figures->blocked_ns &&
         call_tree_is_adrift(listing->tree, index)))
        return false;
    struct table_row *row = table_add_row(table, 0);
    row->indent = depth - 1;
    row->minor = weight_of(listing->tree, node) < MINOR_SHARE * listing->whole_ns &&
                 !listing->profile->settings->name.count;
    listing->ids[index] = table->rows.count;
    scope_put(listing->profile, table, node->scope);
    table_put_number(table, listing->ids[index]);
    table_put_number_if(table, depth > 1, listing->ids[node->parent]);
    table_put_number(table, depth - 1);
    table_put_text(table, function_of(listing->tree, node)->name);
    table_put_text(table, function_of(listing->tree, node)->module);
    call_figures_put(table, figures, function_of(listing->tree, node));
    return true;
}

void view_tree(const struct profile *profile, struct table *table)
{
    SCOPED(call_tree_free) struct call_tree tree, inverted = {0};
    call_tree_build(&tree, profile);
    if (profile->settings->bottom_up)
        invert(&tree, &inverted);
    struct listing listing = {profile, profile->settings->bottom_up ? &inverted : &tree, table};
    sort_children(listing.tree);
    listing.ids = NEW_ARRAY(uint64_t, listing.tree->nodes.count);
    listing.wanted = choose_nodes(listing.tree);
    VEC_EACH (node, listing.tree->nodes)
        if (node->function && !listing.tree->nodes.items[node->parent].function)
            listing.whole_ns += weight_of(listing.tree, node);

    scope_add_columns(profile, table);
    TABLE_COLUMNS(table, {"id", VALUE_ID, COLUMN_MINOR}, {"parent", VALUE_ID, COLUMN_MINOR},
                  {"depth", VALUE_ID, COLUMN_MINOR}, {"name", VALUE_TEXT, COLUMN_LABEL},
                  {"module", VALUE_TEXT});
    call_figures_add_columns(table);
    call_tree_walk(listing.tree, list_node, NULL, &listing);
    free(listing.ids);
    free(listing.wanted);
}
