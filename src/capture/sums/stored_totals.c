#include "capture/sums/stored_totals.h"

#include "bare/waits.h"

#define STORE_ITEM(type, id, ...)                                           \
    do {                                                                    \
        struct type##_item item_ = __VA_ARGS__;                             \
        if ((id) == type##_count(catalog))                                  \
            type##_add(catalog, item_);                                     \
        else if (memcmp(&item_, type##_at(catalog, id), sizeof item_) != 0) \
            *type##_edit(catalog, id) = item_;                              \
    } while (0)

static void store_nodes(const struct totals *totals, struct catalog *catalog)
{
    for (size_t id = 1; id < totals->nodes.count; id++) {
        const struct node_total *node = &totals->nodes.items[id];
        STORE_ITEM(
            node, id,
            {.parent = node->parent,
             .track = node->track,
             .function = node->function,
             .calls = node->calls,
             .total_ns = node->total_ns,
             .finished_calls = node->durations.count,
             .finished_ns = node->durations.sum_ns,
             .min_ns = node->durations.min_ns,
             .max_ns = node->durations.max_ns,
             .squared_deviations = double_bits(durations_squared_deviations(&node->durations)),
             .open_tails = node->open_tails});
    }
}

static void store_rares(const struct totals *totals, struct catalog *catalog)
{
    for (size_t id = 1; id <= totals->rares.count; id++) {
        const struct rare_total *rare = &totals->rares.items[id - 1];
        STORE_ITEM(
            rare, id,
            {.track = rare->track,
             .function = rare->function,
             .calls = rare->calls,
             .total_ns = rare->total_ns,
             .self_ns = rare->self_ns,
             .finished_calls = rare->durations.count,
             .finished_ns = rare->durations.sum_ns,
             .min_ns = rare->durations.min_ns,
             .max_ns = rare->durations.max_ns,
             .squared_deviations = double_bits(durations_squared_deviations(&rare->durations))});
    }
}

static void store_works(const struct totals *totals, struct catalog *catalog)
{
    for (size_t id = 1; id <= totals->works.count; id++) {
        const struct work_total *work = &totals->works.items[id - 1];
        STORE_ITEM(
            work, id,
            {.track = work->track,
             .function = work->function,
             .kind = work->kind,
             .stack = work->stack,
             .flags = work->flags,
             .count = work->durations.count,
             .total_ns = work->durations.sum_ns,
             .min_ns = work->durations.min_ns,
             .max_ns = work->durations.max_ns,
             .squared_deviations = double_bits(durations_squared_deviations(&work->durations)),
             .bytes = work->bytes,
             .delayed_count = work->delayed_count,
             .delay_ns = work->delay_ns});
    }
}

static void store_waits(const struct totals *totals, struct catalog *catalog)
{
    for (size_t id = 1; id <= totals->waits.count; id++) {
        const struct waiting_total *waiting = &totals->waits.items[id - 1];
        STORE_ITEM(waiting, id,
                   {.track = waiting->track,
                    .stack = waiting->stack,
                    .kind = waiting->kind,
                    .waker = waiting->waker,
                    .count = waiting->count,
                    .waited_ns = waiting->waited_ns,
                    .unfinished_ns = waiting->unfinished_ns});
    }
}

static void store_counters(const struct totals *totals, struct catalog *catalog)
{
    SCOPED_MEMORY struct counter_total *sums = totals_by_counter(totals, catalog);
    for (uint32_t id = 1; id < counter_count(catalog); id++) {
        struct counter_item counter = *counter_at(catalog, id);
        counter.count = sums[id].count;
        counter.min = double_bits(sums[id].min);
        counter.max = double_bits(sums[id].max);
        counter.weighted_sum = double_bits(sums[id].weighted_sum);
        counter.weight = double_bits(sums[id].weight);
        if (counter.count)
            STORE_ITEM(counter, id, counter);
    }
}

void totals_store(const struct totals *totals, struct catalog *catalog)
{
    store_nodes(totals, catalog);
    for (size_t id = 1; id <= totals->weights.count; id++) {
        const struct weight_total *weight = &totals->weights.items[id - 1];
        STORE_ITEM(weight, id,
                   {.track = weight->track,
                    .node = weight->node,
                    .stack = weight->stack,
                    .samples = weight->samples,
                    .cpu_ns = weight->cpu_ns,
                    .blocked_ns = weight->blocked_ns,
                    .cut_samples = weight->cut_samples});
    }
    for (size_t id = 1; id <= totals->amounts.count; id++) {
        const struct amount_total *amount = &totals->amounts.items[id - 1];
        STORE_ITEM(amount, id,
                   {.track = amount->track,
                    .node = amount->node,
                    .stack = amount->stack,
                    .name = amount->name,
                    .total = amount->total});
    }
    store_rares(totals, catalog);
    store_works(totals, catalog);
    store_waits(totals, catalog);
    store_counters(totals, catalog);
}

void totals_store_final(const struct totals *totals, struct catalog *catalog, uint64_t from_ns,
                        uint64_t to_ns)
{
    totals_store(totals, catalog);
    SCOPED_MEMORY uint64_t *stopped_ns =
        pauses_stopped_ns(&totals->pauses, catalog, from_ns, to_ns);
    for (uint32_t id = 1; id < track_count(catalog); id++)
        if (stopped_ns[id] != track_at(catalog, id)->stopped_ns)
            track_edit(catalog, id)->stopped_ns = stopped_ns[id];
}

static void load_nodes(struct totals *totals, const struct catalog *catalog)
{
    for (uint32_t id = 1; id < node_count(catalog); id++) {
        const struct node_item *item = node_at(catalog, id);
        VEC_PUSH(totals->nodes, {.first.serial = id,
                                 .track = (uint32_t)item->track,
                                 .parent = (uint32_t)item->parent,
                                 .function = (uint32_t)item->function,
                                 .calls = item->calls,
                                 .total_ns = item->total_ns,
                                 .open_tails = item->open_tails,
                                 .durations = {.count = item->finished_calls,
                                               .sum_ns = item->finished_ns,
                                               .min_ns = item->min_ns,
                                               .max_ns = item->max_ns}});
        durations_set_squared_deviations(&VEC_LAST(totals->nodes).durations,
                                         double_from_bits(item->squared_deviations));
    }
}

static void load_rares(struct totals *totals, const struct catalog *catalog)
{
    for (uint32_t id = 1; id < rare_count(catalog); id++) {
        const struct rare_item *item = rare_at(catalog, id);
        VEC_PUSH(totals->rares, {.first.serial = id,
                                 .track = (uint32_t)item->track,
                                 .function = (uint32_t)item->function,
                                 .calls = item->calls,
                                 .total_ns = item->total_ns,
                                 .self_ns = item->self_ns,
                                 .durations = {.count = item->finished_calls,
                                               .sum_ns = item->finished_ns,
                                               .min_ns = item->min_ns,
                                               .max_ns = item->max_ns}});
        durations_set_squared_deviations(&VEC_LAST(totals->rares).durations,
                                         double_from_bits(item->squared_deviations));
    }
}

static void load_works(struct totals *totals, const struct catalog *catalog)
{
    for (uint32_t id = 1; id < work_count(catalog); id++) {
        const struct work_item *item = work_at(catalog, id);
        VEC_PUSH(totals->works, {.first.serial = id,
                                 .track = (uint32_t)item->track,
                                 .function = (uint32_t)item->function,
                                 .kind = (uint32_t)(item->kind % OPERATION_KINDS),
                                 .stack = (uint32_t)item->stack,
                                 .flags = (uint32_t)item->flags,
                                 .durations = {.count = item->count,
                                               .sum_ns = item->total_ns,
                                               .min_ns = item->min_ns,
                                               .max_ns = item->max_ns},
                                 .bytes = item->bytes,
                                 .delayed_count = item->delayed_count,
                                 .delay_ns = item->delay_ns});
        durations_set_squared_deviations(&VEC_LAST(totals->works).durations,
                                         double_from_bits(item->squared_deviations));
    }
}

static void load_waits(struct totals *totals, const struct catalog *catalog)
{
    for (uint32_t id = 1; id < waiting_count(catalog); id++) {
        const struct waiting_item *item = waiting_at(catalog, id);
        VEC_PUSH(totals->waits,
                 {.first.serial = id,
                  .track = (uint32_t)item->track,
                  .stack = (uint32_t)item->stack,
                  .kind = item->kind < WAIT_KIND_COUNT ? (uint32_t)item->kind : WAIT_UNKNOWN,
                  .waker = (uint32_t)item->waker,
                  .count = item->count,
                  .waited_ns = item->waited_ns,
                  .unfinished_ns = item->unfinished_ns});
    }
}

void totals_load(struct totals *totals, const struct catalog *catalog)
{
    totals_init(totals);
    load_nodes(totals, catalog);
    for (uint32_t id = 1; id < weight_count(catalog); id++) {
        const struct weight_item *item = weight_at(catalog, id);
        VEC_PUSH(totals->weights, {.first.serial = id,
                                   .track = (uint32_t)item->track,
                                   .node = (uint32_t)item->node,
                                   .stack = (uint32_t)item->stack,
                                   .samples = item->samples,
                                   .cpu_ns = item->cpu_ns,
                                   .blocked_ns = item->blocked_ns,
                                   .cut_samples = item->cut_samples});
    }
    for (uint32_t id = 1; id < amount_count(catalog); id++) {
        const struct amount_item *item = amount_at(catalog, id);
        VEC_PUSH(totals->amounts, {.first.serial = id,
                                   .track = (uint32_t)item->track,
                                   .node = (uint32_t)item->node,
                                   .stack = (uint32_t)item->stack,
                                   .name = (uint32_t)item->name,
                                   .total = item->total});
    }
    load_rares(totals, catalog);
    load_works(totals, catalog);
    load_waits(totals, catalog);
    for (uint32_t id = 1; id < counter_count(catalog); id++) {
        const struct counter_item *item = counter_at(catalog, id);
        if (item->count)
            VEC_PUSH(totals->counters, {.counter = id,
                                        .count = item->count,
                                        .min = double_from_bits(item->min),
                                        .max = double_from_bits(item->max),
                                        .weighted_sum = double_from_bits(item->weighted_sum),
                                        .weight = double_from_bits(item->weight)});
    }
}
