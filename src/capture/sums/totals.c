#include "capture/sums/totals.h"

void totals_init(struct totals *totals)
{
    *totals = (struct totals){0};
    VEC_ADD(totals->nodes);
}

static void index_free(struct totals *totals)
{
    map_free(&totals->index.nodes);
    map_free(&totals->index.rares);
    map_free(&totals->index.weights);
    map_free(&totals->index.amounts);
    map_free(&totals->index.works);
    map_free(&totals->index.waits);
    map_free(&totals->index.counters);
}

void totals_free(struct totals *totals)
{
    index_free(totals);
    VEC_FREE(totals->nodes);
    VEC_FREE(totals->rares);
    VEC_FREE(totals->weights);
    VEC_FREE(totals->amounts);
    VEC_FREE(totals->works);
    VEC_FREE(totals->waits);
    VEC_FREE(totals->counters);
    pauses_free(&totals->pauses);
}

// Gives the row with that key, which is added from the initializer if there is none.
#define ROW(table, key, ...)                                                   \
    ({                                                                         \
        uint64_t key_ = (key), place_ = map_get(&totals->index.table, key_);   \
        if (!place_) {                                                         \
            VEC_PUSH(totals->table, __VA_ARGS__);                              \
            map_put(&totals->index.table, key_, place_ = totals->table.count); \
        }                                                                      \
        &totals->table.items[place_ - 1];                                      \
    })

#define FIRST_USE(table, first_ns)                                \
    {                                                             \
        .ns = (first_ns), .serial = (uint32_t)totals->table.count \
    }

// A node belongs to one track, and its number stays below the top bit.
static uint32_t node_or_track(uint32_t node, uint32_t track)
{
    return node ? node : track | 1u << 31;
}

uint32_t totals_find_node(const struct totals *totals, uint32_t track, uint32_t parent,
                          uint32_t function)
{
    return (uint32_t)excess(
        map_get(&totals->index.nodes, key_pair(node_or_track(parent, track), function)), 1);
}

uint32_t totals_node(struct totals *totals, uint32_t track, uint32_t parent, uint32_t function,
                     uint64_t ns)
{
    const struct node_total *node =
        ROW(nodes, key_pair(node_or_track(parent, track), function),
            {.track = track,
             .parent = parent,
             .function = function,
             .first = FIRST_USE(nodes, MAX(ns, totals->nodes.items[parent].first.ns))});
    return (uint32_t)(node - totals->nodes.items);
}

struct rare_total *totals_rare(struct totals *totals, uint32_t track, uint32_t function,
                               uint64_t ns)
{
    return ROW(rares, key_pair(track, function),
               {.track = track, .function = function, .first = FIRST_USE(rares, ns)});
}

struct weight_total *totals_weight(struct totals *totals, uint32_t track, uint32_t node,
                                   uint32_t stack, uint64_t ns)
{
    return ROW(weights, key_pair(node_or_track(node, track), stack),
               {.track = track, .node = node, .stack = stack, .first = FIRST_USE(weights, ns)});
}

struct amount_total *totals_amount(struct totals *totals, struct amount_total place, uint64_t ns)
{
    return ROW(amounts,
               hash_word(key_pair(place.track, place.node)) ^
                   hash_word(hash_word(key_pair(place.stack, place.name))),
               {.track = place.track,
                .node = place.node,
                .stack = place.stack,
                .name = place.name,
                .first = FIRST_USE(amounts, ns)});
}

struct work_total *totals_work(struct totals *totals, const struct work_total *place, uint64_t ns)
{
    return ROW(works,
               hash_word(key_pair(place->track, place->function * OPERATION_KINDS + place->kind)) ^
                   hash_word(hash_word(key_pair(place->stack, place->flags))),
               {.track = place->track,
                .function = place->function,
                .kind = place->kind,
                .stack = place->stack,
                .flags = place->flags,
                .first = FIRST_USE(works, ns)});
}

struct waiting_total *totals_waiting(struct totals *totals, const struct waiting_total *place,
                                     uint64_t ns)
{
    return ROW(waits,
               hash_word(key_pair(place->track, place->stack)) ^
                   hash_word(hash_word(key_pair(place->waker, place->kind))),
               {.track = place->track,
                .stack = place->stack,
                .kind = place->kind,
                .waker = place->waker,
                .first = FIRST_USE(waits, ns)});
}

struct counter_total *totals_counter(struct totals *totals, uint32_t counter, uint32_t track)
{
    return ROW(counters, key_pair(counter, track), {.counter = counter, .track = track});
}

void counter_total_merge(struct counter_total *into, const struct counter_total *other)
{
    into->min = into->count ? fmin(into->min, other->min) : other->min;
    into->max = into->count ? fmax(into->max, other->max) : other->max;
    into->weighted_sum += other->weighted_sum;
    into->weight += other->weight;
    into->count += other->count;
}

static int first_use_order(const struct first_use *a, const struct first_use *b)
{
    return a->ns != b->ns ? ORDER_OF(a->ns, b->ns) : ORDER_OF(a->serial, b->serial);
}

// A row that has just been added has nothing in it yet.
static void keep_earlier(struct first_use *into, const struct first_use *other, bool is_new)
{
    if (is_new || first_use_order(other, into) < 0)
        *into = *other;
}

uint32_t *totals_add_nodes(struct totals *into, const struct totals *other)
{
    uint32_t *numbers = NEW_ARRAY(uint32_t, other->nodes.count);
    for (size_t id = 1; id < other->nodes.count; id++) {
        const struct node_total *node = &other->nodes.items[id];
        size_t before = into->nodes.count;
        numbers[id] = totals_node(into, node->track, numbers[node->parent], node->function, 0);
        struct node_total *sum = &into->nodes.items[numbers[id]];
        keep_earlier(&sum->first, &node->first, into->nodes.count > before);
        sum->calls += node->calls;
        sum->total_ns += node->total_ns;
        sum->open_tails += node->open_tails;
        durations_merge(&sum->durations, &node->durations);
    }
    return numbers;
}

void totals_add(struct totals *into, const struct totals *other)
{
    SCOPED_MEMORY uint32_t *nodes = totals_add_nodes(into, other);
    VEC_EACH (rare, other->rares) {
        size_t before = into->rares.count;
        struct rare_total *sum = totals_rare(into, rare->track, rare->function, 0);
        keep_earlier(&sum->first, &rare->first, into->rares.count > before);
        sum->calls += rare->calls;
        sum->total_ns += rare->total_ns;
        sum->self_ns += rare->self_ns;
        durations_merge(&sum->durations, &rare->durations);
    }
    VEC_EACH (weight, other->weights) {
        size_t before = into->weights.count;
        struct weight_total *sum =
            totals_weight(into, weight->track, nodes[weight->node], weight->stack, 0);
        keep_earlier(&sum->first, &weight->first, into->weights.count > before);
        sum->samples += weight->samples;
        sum->cpu_ns += weight->cpu_ns;
        sum->blocked_ns += weight->blocked_ns;
        sum->cut_samples += weight->cut_samples;
    }
    VEC_EACH (amount, other->amounts) {
        size_t before = into->amounts.count;
        struct amount_total place = *amount;
        place.node = nodes[amount->node];
        struct amount_total *sum = totals_amount(into, place, 0);
        keep_earlier(&sum->first, &amount->first, into->amounts.count > before);
        sum->total += amount->total;
    }
    VEC_EACH (work, other->works) {
        size_t before = into->works.count;
        struct work_total *sum = totals_work(into, work, 0);
        keep_earlier(&sum->first, &work->first, into->works.count > before);
        durations_merge(&sum->durations, &work->durations);
        sum->bytes += work->bytes;
        sum->delayed_count += work->delayed_count;
        sum->delay_ns += work->delay_ns;
    }
    VEC_EACH (waiting, other->waits) {
        size_t before = into->waits.count;
        struct waiting_total *sum = totals_waiting(into, waiting, 0);
        keep_earlier(&sum->first, &waiting->first, into->waits.count > before);
        sum->count += waiting->count;
        sum->waited_ns += waiting->waited_ns;
        sum->unfinished_ns += waiting->unfinished_ns;
    }
    VEC_EACH (counter, other->counters)
        counter_total_merge(totals_counter(into, counter->counter, counter->track), counter);
}

#define COPY_ROWS(table)          \
    VEC_EACH (row, totals->table) \
    VEC_PUSH(copy->table, *row)

void totals_copy_used(struct totals *copy, const struct totals *totals)
{
    totals_init(copy);
    COPY_ROWS(rares);
    COPY_ROWS(weights);
    COPY_ROWS(amounts);
    COPY_ROWS(works);
    COPY_ROWS(waits);
    COPY_ROWS(counters);
    SCOPED_MEMORY uint32_t *numbers = NEW_ARRAY(uint32_t, totals->nodes.count); // first 1 if used
    VEC_EACH (weight, copy->weights)
        numbers[weight->node] = 1;
    VEC_EACH (amount, copy->amounts)
        numbers[amount->node] = 1;
    for (size_t id = totals->nodes.count; --id;) {
        const struct node_total *node = &totals->nodes.items[id];
        numbers[id] |= node->calls || node->total_ns || node->durations.count;
        numbers[node->parent] |= numbers[id];
    }
    numbers[0] = 0;
    for (size_t id = 1; id < totals->nodes.count; id++) {
        if (!numbers[id])
            continue;
        numbers[id] = (uint32_t)copy->nodes.count;
        VEC_PUSH(copy->nodes, totals->nodes.items[id]);
        VEC_LAST(copy->nodes).parent = numbers[totals->nodes.items[id].parent];
    }
    VEC_EACH (weight, copy->weights)
        weight->node = numbers[weight->node];
    VEC_EACH (amount, copy->amounts)
        amount->node = numbers[amount->node];
}

void totals_reset(struct totals *totals)
{
    struct totals kept = {
        .nodes = totals->nodes, .pauses = totals->pauses, .index.nodes = totals->index.nodes};
    totals->nodes = (__typeof__(totals->nodes)){0};
    totals->pauses = (struct pauses){0};
    totals->index.nodes = (struct map){0};
    totals_free(totals);
    *totals = kept;
    VEC_EACH (node, totals->nodes) {
        node->calls = node->total_ns = node->open_tails = 0;
        node->durations = (struct durations){0};
    }
}

static size_t row_count(const struct totals *totals)
{
    return totals->nodes.count + totals->weights.count + totals->amounts.count;
}

void totals_merge(struct totals *into, struct totals *other)
{
    // The order does not matter, so the larger one stays where it is.
    if (row_count(other) > row_count(into)) {
        struct totals smaller = *into;
        *into = *other;
        *other = smaller;
    }
    totals_add(into, other);
    pauses_merge(&into->pauses, &other->pauses);
    totals_free(other);
}

#define DEFINE_ORDER(type)                                        \
    static int type##_order(const void *left, const void *right)  \
    {                                                             \
        const struct type##_total *a = left, *b = right;          \
        return a->first.ns == b->first.ns && a->track != b->track \
                   ? ORDER_OF(a->track, b->track)                 \
                   : first_use_order(&a->first, &b->first);       \
    }
DEFINE_ORDER(node)
DEFINE_ORDER(rare)
DEFINE_ORDER(weight)
DEFINE_ORDER(amount)
DEFINE_ORDER(work)
DEFINE_ORDER(waiting)

void totals_sort(struct totals *totals)
{
    index_free(totals);
    // `last_child` is needed no more, and carries each node's old number through the sorting.
    for (uint32_t id = 1; id < totals->nodes.count; id++) {
        struct node_total *node = &totals->nodes.items[id];
        const struct node_total *parent = &totals->nodes.items[node->parent];
        node->last_child = id;
        // The events at the two ends of a range are summed with serials of their own.
        if (node->parent && node_order(parent, node) >= 0)
            node->first = (struct first_use){.ns = parent->first.ns + 1};
    }
    totals->nodes.items[0].last_child = 0;
    qsort(totals->nodes.items + 1, totals->nodes.count - 1, sizeof(struct node_total), node_order);
    SCOPED_MEMORY uint32_t *numbers = NEW_ARRAY(uint32_t, totals->nodes.count);
    VEC_EACH (node, totals->nodes) {
        numbers[node->last_child] = (uint32_t)(node - totals->nodes.items);
        node->parent = numbers[node->parent];
        node->last_child = 0;
    }
    VEC_EACH (weight, totals->weights)
        weight->node = numbers[weight->node];
    VEC_EACH (amount, totals->amounts)
        amount->node = numbers[amount->node];
    VEC_SORT(totals->rares, rare_order);
    VEC_SORT(totals->weights, weight_order);
    VEC_SORT(totals->amounts, amount_order);
    VEC_SORT(totals->works, work_order);
    VEC_SORT(totals->waits, waiting_order);
}

static int counter_track_order(const void *a, const void *b)
{
    return ORDER_OF(((const struct counter_total *)a)->track,
                    ((const struct counter_total *)b)->track);
}

struct counter_total *totals_by_counter(const struct totals *totals, const struct catalog *catalog)
{
    VEC(struct counter_total) by_track = {0};
    VEC_EACH (counter, totals->counters)
        VEC_PUSH(by_track, *counter);
    VEC_SORT(by_track, counter_track_order);
    struct counter_total *sums = NEW_ARRAY(struct counter_total, counter_count(catalog));
    VEC_EACH (counter, by_track)
        counter_total_merge(&sums[counter->counter], counter);
    VEC_FREE(by_track);
    return sums;
}
