#include "recorder/symbols/stack_tree.h"

#include "bare/bounds.h"
#include "recorder/symbols/frames.h"

// A report takes some 500 bytes for each node. The first price is a few samples.
static const struct bound whole_nodes = {
    .size = 150000, .step = 4096, .first_price = 30 * NS_PER_MS};
// Folded stacks need nodes too. Here the price is the least part of all folded stacks, in
// BUSY_PARTS, that must have gone through a caller for it to be kept.
static const struct bound folded_nodes = {.size = 30000, .step = 4096, .first_price = 2};
#define BUSY_PARTS 64
// While there is room, so many innermost frames are kept, which mostly reach out of libc.
#define INNER_FRAMES ((size_t)4)
// A stack makes no more new candidates than this, or one deep stack would push out all others.
#define NEW_CANDIDATES 8

struct stack_tree {
    struct sink *out;
    struct frames *frames;
    struct map ids; // by caller and location
    uint64_t whole_count, folded_count;

    uint32_t rare_location; // 0 until the bound is reached
    struct candidates candidates;
    number_vec folds; // by stack: how many folded ones have gone through it. The root has all
};

struct stack_tree *stack_tree_new(struct sink *out, struct frames *frames)
{
    struct stack_tree *tree = NEW(struct stack_tree);
    tree->out = out;
    tree->frames = frames;
    return tree;
}

// Adds the nodes that are new to `*count`.
static uint32_t extend(struct stack_tree *tree, uint32_t stack, const uint32_t *locations,
                       size_t depth, uint64_t *count)
{
    for (size_t i = 0; i < depth; i++) {
        uint64_t key = key_pair(stack, locations[i]);
        uint32_t callee = (uint32_t)map_get(&tree->ids, key);
        if (!callee) {
            callee = stack_add(tree->out->catalog,
                               (struct stack_item){.caller = stack, .location = locations[i]});
            map_put(&tree->ids, key, callee);
            ++*count;
        }
        stack = callee;
    }
    return stack;
}

// How many of the frames from `first` on have paid for a node. Deeper ones come in fewer stacks.
static size_t frames_paid(struct stack_tree *tree, const id_vec *locations, size_t first,
                          uint64_t weight_ns, uint64_t price)
{
    if (weight_ns >= price)
        return locations->count - first;
    size_t paid = 0, fresh = 0;
    uint64_t key = 0;
    for (size_t i = 0; i < locations->count && fresh < NEW_CANDIDATES; i++) {
        key = hash_word(key + locations->items[i]);
        if (i < first)
            continue;
        uint64_t weight = candidates_credit(&tree->candidates, key, weight_ns)->weight;
        fresh += weight == weight_ns;
        paid += weight >= price && first + paid == i;
    }
    return paid;
}

static void begin_folding(struct stack_tree *tree)
{
    struct catalog *catalog = tree->out->catalog;
    uint32_t function = catalog_function(catalog, RARE_PATHS, 0, FUNCTION_CODE),
             frame = frame_intern(tree->frames, (struct frame_item){.function = function});
    tree->rare_location = location_add(catalog, (struct location_item){.frame = frame});
    catalog_note(catalog, "there are too many different stacks, so rare ones have " RARE_PATHS
                          " in the place of some callers; each function's times are whole");
}

// `stack` has the first `depth` of the locations.
static uint32_t fold(struct stack_tree *tree, const id_vec *locations, uint32_t stack, size_t depth)
{
    struct catalog *catalog = tree->out->catalog;
    if (!tree->rare_location)
        begin_folding(tree);
    uint64_t price = bound_price(folded_nodes, tree->folded_count);
    size_t inner = price ? 1 : MIN(INNER_FRAMES, locations->count - depth);
    VEC_REACH(tree->folds, stack);
    uint64_t *folds = tree->folds.items, all = ++folds[0];
    for (uint64_t above = stack; above; above = stack_at(catalog, above)->caller)
        folds[above]++;
    for (; stack && (price > BUSY_PARTS || folds[stack] * BUSY_PARTS < all * MAX(price, 1));
         depth--)
        stack = (uint32_t)stack_at(catalog, stack)->caller;
    size_t hidden_end = locations->count - inner;
    if (depth < hidden_end)
        stack = extend(tree, stack, &tree->rare_location, 1, &tree->folded_count);
    stack = extend(tree, stack, locations->items + hidden_end, inner, &tree->folded_count);
    if (depth < hidden_end)
        hidden_callers_note(&tree->out->hidden, stack, locations->items + depth,
                            hidden_end - depth);
    return stack;
}

uint32_t stack_tree_add(struct stack_tree *tree, const id_vec *locations, uint64_t weight_ns)
{
    uint32_t stack = 0;
    size_t depth = 0;
    for (uint32_t callee;
         depth < locations->count &&
         (callee = (uint32_t)map_get(&tree->ids, key_pair(stack, locations->items[depth])));
         depth++)
        stack = callee;
    if (depth == locations->count)
        return stack;
    size_t paid =
        frames_paid(tree, locations, depth, weight_ns, bound_price(whole_nodes, tree->whole_count));
    stack = extend(tree, stack, locations->items + depth, paid,
                   weight_ns == STACK_WHOLE ? &(uint64_t){0} : &tree->whole_count);
    return depth + paid == locations->count ? stack : fold(tree, locations, stack, depth + paid);
}

void stack_tree_free(struct stack_tree *tree)
{
    map_free(&tree->ids);
    VEC_FREE(tree->folds);
    free(tree);
}
