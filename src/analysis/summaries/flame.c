#include "analysis/summaries/flame.h"

#define PRUNED_NAME "(smaller calls)"
#define UNKNOWN_NAME "(without a core, or not sampled)"

static uint32_t child_of(struct flame *flame, struct flame_node wanted)
{
    uint32_t child = (uint32_t)map_get(&flame->children, key_pair(wanted.parent, wanted.name));
    if (child)
        return child;
    map_put(&flame->children, key_pair(wanted.parent, wanted.name), flame->nodes.count);
    VEC_PUSH(flame->nodes, {.parent = wanted.parent,
                            .name = wanted.name,
                            .module = wanted.module,
                            .is_own = wanted.is_own});
    return (uint32_t)flame->nodes.count - 1;
}

static uint32_t child_for(struct flame *flame, uint32_t parent,
                          const struct known_function *function)
{
    VEC_REACH(flame->nodes, 0);
    return child_of(flame,
                    (struct flame_node){.parent = parent,
                                        .name = strings_add(&flame->names, function->name),
                                        .module = strings_add(&flame->names, function->module),
                                        .is_own = function->is_own});
}

static void add_tree(struct flame *flames, bool by_scope, const struct call_tree *tree,
                     unsigned side)
{
    SCOPED_MEMORY uint32_t *places = NEW_ARRAY(uint32_t, tree->nodes.count);
    for (uint32_t id = 1; id < tree->nodes.count; id++) {
        const struct call_node *node = &tree->nodes.items[id];
        struct flame *flame = &flames[by_scope ? node->scope : 0];
        if (!node->function)
            continue;
        places[id] =
            child_for(flame, places[node->parent], &tree->profile.functions.items[node->function]);
        uint64_t *self_ns = flame->nodes.items[places[id]].self_ns[side];
        self_ns[FLAME_CPU] += node->figures.self_cpu_ns;
        self_ns[FLAME_BLOCKED] += node->figures.self_blocked_ns - node->figures.self_parked_ns;
        self_ns[FLAME_TRACED] +=
            call_tree_lacks_caller(tree, id) ? 0 : node->figures.traced_self_ns;
    }
}

void flame_add(struct flame *flame, const struct profile *profile, unsigned side)
{
    add_tree(flame, false, profile_call_tree(profile), side);
}

void flames_add_by_scope(struct flame *flames, const struct call_tree *tree)
{
    add_tree(flames, true, tree, 0);
}

void flame_add_stack(struct flame *flame, const struct profile *profile, const id_vec *functions,
                     uint64_t ns)
{
    static const struct known_function unknown = {.name = UNKNOWN_NAME, .module = ""};
    uint32_t node = 0;
    VEC_EACH (function, *functions) {
        node = child_for(flame, node, &profile->functions.items[*function]);
        if (profile_cuts_stacks(profile) && function_is_mpi(&profile->functions.items[*function]))
            break;
    }
    node = node ? node : child_for(flame, 0, &unknown);
    flame->nodes.items[node].self_ns[0][0] += ns;
}

uint32_t *flame_add_shape(struct flame *flame, const struct flame *other)
{
    uint32_t *places = NEW_ARRAY(uint32_t, other->nodes.count);
    for (size_t i = 1; i < other->nodes.count; i++) {
        const struct flame_node *node = &other->nodes.items[i];
        places[i] =
            child_for(flame, places[node->parent],
                      &(struct known_function){.name = strings_text(&other->names, node->name),
                                               .module = strings_text(&other->names, node->module),
                                               .is_own = node->is_own});
    }
    return places;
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
    uint64_t *weights = NEW_ARRAY(uint64_t, count);
    SCOPED_MEMORY uint64_t *totals_ns = NEW_ARRAY(uint64_t, count);
    for (unsigned k = 0; k < 2 * FLAME_MEASURES; k++) {
        for (size_t i = 0; i < count; i++)
            totals_ns[i] = flame->nodes.items[i].self_ns[k % 2][k / 2];
        for (size_t i = count; --i;)
            totals_ns[flame->nodes.items[i].parent] += totals_ns[i];
        for (size_t i = 0; i < count && totals_ns[0]; i++)
            weights[i] =
                MAX(weights[i], (uint64_t)((__uint128_t)totals_ns[i] * NS_PER_S / totals_ns[0]));
    }
    return weights;
}

void flame_prune(struct flame *flame, size_t most)
{
    map_free(&flame->children);
    VEC_REACH(flame->nodes, 0);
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
                &kept, (struct flame_node){
                           .parent = places[node.parent],
                           .name = strings_add(&kept.names,
                                               is_kept ? strings_text(&flame->names, node.name)
                                                       : PRUNED_NAME),
                           .module = is_kept ? strings_add(&kept.names,
                                                           strings_text(&flame->names, node.module))
                                             : 0,
                           .is_own = is_kept && node.is_own});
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
