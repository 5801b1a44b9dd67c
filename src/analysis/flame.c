#include "analysis/flame.h"

#include "analysis/call_tree.h"

#define PRUNED_NAME "(smaller calls)"

static uint32_t child_of(struct flame *flame, struct flame_node wanted)
{
    uint32_t child = (uint32_t)map_get(&flame->children, key_pair(wanted.parent, wanted.name));
    if (child)
        return child;
    map_put(&flame->children, key_pair(wanted.parent, wanted.name), flame->nodes.count);
    VEC_PUSH(flame->nodes, {wanted.parent, wanted.name, wanted.module, wanted.is_own});
    return (uint32_t)flame->nodes.count - 1;
}

void flame_add(struct flame *flame, const struct profile *profile, unsigned side)
{
    SCOPED(call_tree_free) struct call_tree tree;
    call_tree_build(&tree, profile);
    SCOPED_MEMORY uint32_t *places = NEW_ARRAY(uint32_t, tree.nodes.count);
    VEC_REACH(flame->nodes, 0);
    for (uint32_t id = 1; id < tree.nodes.count; id++) {
        const struct call_node *node = &tree.nodes.items[id];
        const struct known_function *function = &profile->functions.items[node->function];
        if (!node->function)
            continue;
        places[id] = child_of(
            flame,
            (struct flame_node){places[node->parent], strings_add(&flame->names, function->name),
                                strings_add(&flame->names, function->module), function->is_own});
        uint64_t *self_ns = flame->nodes.items[places[id]].self_ns[side];
        self_ns[FLAME_CPU] += node->figures.self_cpu_ns;
        self_ns[FLAME_BLOCKED] += node->figures.self_blocked_ns - node->figures.self_parked_ns;
        self_ns[FLAME_TRACED] += call_tree_is_adrift(&tree, id) ? 0 : node->figures.traced_self_ns;
    }
}

static void add_times(struct flame_node *to, const struct flame_node *from)
{
    for (unsigned side = 0; side < 2; side++)
        for (unsigned measure = 0; measure < FLAME_MEASURES; measure++)
            to->self_ns[side][measure] += from->self_ns[side][measure];
}

// A node weighs its largest share of any measure, in billionths.
static uint64_t *weigh(const struct flame *flame)
{
    size_t count = flame->nodes.count;
    SCOPED_MEMORY struct flame_node *totals = NEW_ARRAY(struct flame_node, count);
    uint64_t *weights = NEW_ARRAY(uint64_t, count);
    for (size_t i = count; i--;) {
        add_times(&totals[i], &flame->nodes.items[i]);
        if (i)
            add_times(&totals[flame->nodes.items[i].parent], &totals[i]);
    }
    for (size_t i = 0; i < count; i++)
        for (unsigned k = 0; k < 2 * FLAME_MEASURES; k++) {
            uint64_t share = (uint64_t)((__uint128_t)totals[i].self_ns[k % 2][k / 2] * NS_PER_S /
                                        MAX(totals->self_ns[k % 2][k / 2], 1));
            weights[i] = MAX(weights[i], share);
        }
    return weights;
}

void flame_prune(struct flame *flame, size_t most)
{
    size_t count = flame->nodes.count;
    SCOPED_MEMORY uint64_t *weights = weigh(flame), *sorted = NEW_ARRAY(uint64_t, count);
    memcpy(sorted, weights, count * sizeof *sorted);
    qsort(sorted, count, sizeof *sorted, number_order);
    uint64_t least = count > most ? sorted[count - most] + 1 : 1;
    SCOPED_MEMORY uint32_t *places = NEW_ARRAY(uint32_t, count);
    struct flame kept = {0};
    VEC_ADD(kept.nodes);
    for (size_t i = 1; i < count; i++) {
        struct flame_node node = flame->nodes.items[i];
        bool is_kept = weights[i] >= least;
        places[i] = places[node.parent];
        if (!weights[i])
            continue;
        if (!node.parent || weights[node.parent] >= least)
            places[i] = child_of(
                &kept,
                (struct flame_node){
                    places[node.parent],
                    strings_add(&kept.names,
                                is_kept ? strings_text(&flame->names, node.name) : PRUNED_NAME),
                    is_kept ? strings_add(&kept.names, strings_text(&flame->names, node.module))
                            : 0,
                    is_kept && node.is_own});
        add_times(&kept.nodes.items[places[i]], &node);
    }
    flame_free(flame);
    *flame = kept;
}

void flame_free(struct flame *flame)
{
    VEC_FREE(flame->nodes);
    strings_free(&flame->names);
    map_free(&flame->children);
}
