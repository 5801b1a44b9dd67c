#include "analysis/summaries/call_tree.h"
#include "analysis/views/views.h"
#include "base/patterns.h"

// Following every caller of every node would take the square of the depth.
#define MAX_BOTTOM_UP_DEPTH 64
// Nodes below this share of the whole are shown only with --all.
#define MINOR_SHARE 0.005

struct listing {
    const struct profile *profile;
    const struct call_tree *tree;
    struct table *table;
    uint32_t *ids; // of the nodes' rows
    uint32_t rows;

    bool *wanted;
    double whole_ns;
};

static const struct known_function *function_of(const struct call_tree *tree,
                                                const struct call_node *node)
{
    return &tree->profile.functions.items[node->function];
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
    *inverted = (struct call_tree){.profile = tree->profile};
    VEC_ADD(inverted->nodes);
    VEC_EACH (node, tree->nodes) {
        const struct call_figures *own = &node->figures;
        if (!node->function || call_tree_lacks_caller(tree, (uint32_t)(node - tree->nodes.items)) ||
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
            durations_merge(&figures->durations, &own->durations);
        }
    }
}

static int lightest_first(const void *left, const void *right, void *context)
{
    const struct call_tree *tree = context;
    uint32_t a = *(const uint32_t *)left, b = *(const uint32_t *)right;
    int order =
        ORDER_OF(weight_of(tree, &tree->nodes.items[a]), weight_of(tree, &tree->nodes.items[b]));
    return order ? order : ORDER_OF(a, b);
}

// Those that match, with all above and below them.
static bool *choose_nodes(const struct call_tree *tree, const text_vec *expressions)
{
    SCOPED(patterns_free) patterns names = {0};
    error_free(patterns_compile(&names, expressions));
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

// False if the nodes below it are not to be listed.
static bool list_node(struct listing *listing, uint32_t index, unsigned depth)
{
    const struct call_node *node = &listing->tree->nodes.items[index];
    const struct call_figures *figures = &node->figures;
    struct table *table = listing->table;
    if (!node->function || !listing->wanted[index])
        return listing->wanted[index];
    // Outside the time range, a traced call leaves an empty node.
    if ((!figures->traced && !figures->samples && !figures->blocked_ns) ||
        (!listing->profile->settings->bottom_up && !figures->samples && !figures->blocked_ns &&
         call_tree_lacks_caller(listing->tree, index)))
        return false;
    bool is_minor = weight_of(listing->tree, node) < MINOR_SHARE * listing->whole_ns &&
                    !listing->profile->settings->name.count;
    listing->ids[index] = ++listing->rows;
    if (is_minor && listing->profile->omits_minor_rows) {
        table->rows_cut++;
        return true;
    }
    struct table_row *row = table_add_row(table, 0);
    row->indent = depth - 1;
    row->minor = is_minor;
    scope_put(listing->profile, table, node->scope);
    table_put_number(table, listing->ids[index]);
    table_put_number_if(table, depth > 1, listing->ids[node->parent]);
    table_put_number(table, depth - 1);
    table_put_text(table, function_of(listing->tree, node)->name);
    table_put_text(table, function_of(listing->tree, node)->module);
    call_figures_put(table, figures, function_of(listing->tree, node));
    return true;
}

// Depth first, and the heaviest of siblings first.
static void list_nodes(struct listing *listing)
{
    const struct call_node *nodes = listing->tree->nodes.items;
    struct visit {
        uint32_t node, depth; // the node comes first, for lightest_first
    };
    VEC(struct visit) waiting = {0};
    for (struct visit visit = {0};; visit = waiting.items[--waiting.count]) {
        size_t first = waiting.count;
        if (!visit.node || list_node(listing, visit.node, visit.depth - 1))
            for (uint32_t child = nodes[visit.node].first_child; child;
                 child = nodes[child].next_sibling)
                VEC_PUSH(waiting, {.node = child, .depth = visit.depth + 1});
        if (!waiting.count)
            break;
        qsort_r(waiting.items + first, waiting.count - first, sizeof *waiting.items, lightest_first,
                (void *)listing->tree);
    }
    VEC_FREE(waiting);
}

void view_tree(const struct profile *profile, struct table *table)
{
    struct listing listing = {
        .profile = profile, .tree = profile_call_tree(profile), .table = table};
    SCOPED(call_tree_free) struct call_tree inverted = {0};
    if (profile->settings->bottom_up) {
        invert(listing.tree, &inverted);
        listing.tree = &inverted;
    }
    listing.ids = NEW_ARRAY(uint32_t, listing.tree->nodes.count);
    listing.wanted = choose_nodes(listing.tree, &profile->settings->name);
    VEC_EACH (node, listing.tree->nodes)
        if (node->function && !listing.tree->nodes.items[node->parent].function)
            listing.whole_ns += weight_of(listing.tree, node);

    scope_add_columns(profile, table);
    TABLE_COLUMNS(table, {"id", VALUE_ID, COLUMN_MINOR}, {"parent", VALUE_ID, COLUMN_MINOR},
                  {"depth", VALUE_ID, COLUMN_MINOR}, {"name", VALUE_TEXT, COLUMN_LABEL},
                  {"module", VALUE_TEXT});
    call_figures_add_columns(table);
    list_nodes(&listing);
    free(listing.ids);
    free(listing.wanted);
}
