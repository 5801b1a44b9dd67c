#include "capture/totals.h"

#include <math.h>

#include "capture/facts.h"
#include "capture/operation.h"

static uint64_t overlap_ns(const struct totals *totals, uint64_t start_ns, uint64_t end_ns)
{
    return excess(MIN(end_ns, totals->to_ns), MAX(start_ns, totals->from_ns));
}

static bool in_range(const struct totals *totals, uint64_t ns)
{
    return ns >= totals->from_ns && ns <= totals->to_ns;
}

static ALWAYS_INLINE uint32_t node_under(struct totals *totals, uint32_t track,
                                         const struct slice *parent, uint32_t function)
{
    struct map *index = parent ? &totals->nodes : &totals->roots;
    uint64_t key = key_pair(parent ? parent->node : track, function);
    uint32_t node = (uint32_t)map_get(index, key);
    if (UNLIKELY(!node)) {
        node = node_add(totals->catalog, (struct node_item){.parent = parent ? parent->node : 0,
                                                            .track = track,
                                                            .function = function});
        map_put(index, key, node);
    }
    return node;
}

static void count_call(struct totals *totals, struct slice *slice)
{
    if (!slice->counted)
        node_edit(totals->catalog, slice->node)->calls++;
    slice->counted = true;
}

static void add_amounts(struct totals *totals, struct amount_item place, uint64_t ns,
                        struct bytes arguments)
{
    struct argument argument;
    for (struct cursor in = cursor_over(arguments);
         in_range(totals, ns) && argument_read(&in, &argument);) {
        if (argument.type != ARGUMENT_AMOUNT ||
            argument.name > totals->catalog->strings.texts.count)
            continue;
        place.name = argument.name;
        uint64_t key = hash_word(key_pair(place.track, place.node)) ^
                       hash_word(hash_word(key_pair(place.stack, place.name))),
                 id = map_get(&totals->amounts, key);
        if (!id)
            map_put(&totals->amounts, key, id = amount_add(totals->catalog, place));
        amount_edit(totals->catalog, id)->total += argument.value;
    }
}

static void on_open(void *context, uint32_t track, struct slice *slice, const struct slice *parent,
                    struct bytes arguments)
{
    struct totals *totals = context;
    slice->node = node_under(totals, track, parent, slice->function);
    if (in_range(totals, slice->start.ns))
        count_call(totals, slice);
    if (UNLIKELY(arguments.size))
        add_amounts(totals, (struct amount_item){track, slice->node}, slice->start.ns, arguments);
}

static void on_close(void *context, uint32_t track, struct slice *slice, struct moment end,
                     struct bytes arguments)
{
    struct totals *totals = context;
    if (UNLIKELY(arguments.size))
        add_amounts(totals, (struct amount_item){track, slice->node}, end.ns, arguments);
    uint64_t inside_ns = overlap_ns(totals, slice->start.ns, end.ns),
             net_ns = end.net_ns - slice->start.net_ns;
    if (!inside_ns)
        return;
    if (UNLIKELY(inside_ns < end.ns - slice->start.ns))
        net_ns = (uint64_t)((__uint128_t)net_ns * inside_ns / (end.ns - slice->start.ns));
    count_call(totals, slice);
    slice->earlier_ns += net_ns;
    node_edit(totals->catalog, slice->node)->total_ns += net_ns;
}

// Welford's update, which a sum of squares would lose to rounding.
static uint64_t add_deviation(uint64_t squared_deviations, uint64_t count, uint64_t sum_ns,
                              uint64_t ns)
{
    // Signed numbers convert in one instruction.
    double before = (double)(int64_t)count,
           distance = (double)(int64_t)ns * before - (double)(int64_t)sum_ns;
    return count ? double_bits(double_from_bits(squared_deviations) +
                               distance * distance / (before * (before + 1)))
                 : 0;
}

static void on_finish(void *context, const struct slice *slice)
{
    if (!slice->counted)
        return;
    struct node_item *node = node_edit(((struct totals *)context)->catalog, slice->node);
    uint64_t ns = slice->earlier_ns, before = node->finished_calls++;
    node->squared_deviations =
        add_deviation(node->squared_deviations, before, node->finished_ns, ns);
    node->min_ns = before ? MIN(node->min_ns, ns) : ns;
    node->max_ns = MAX(node->max_ns, ns);
    node->finished_ns += ns;
    node->open_tails += slice->open_tail;
}

static void add_operation(struct totals *totals, const struct event *event)
{
    struct operation operation = operation_read(event);
    if (!in_range(totals, operation.start_ns))
        return;
    uint64_t key = key_pair(event->track, event->id * OPERATION_KINDS + operation.kind),
             id = map_get(&totals->works, key), ns = operation.duration_ns;
    if (!id)
        map_put(&totals->works, key,
                id = work_add(totals->catalog, (struct work_item){event->track, event->id,
                                                                  operation.kind, .min_ns = ns}));
    struct work_item *work = work_edit(totals->catalog, id);
    work->squared_deviations =
        add_deviation(work->squared_deviations, work->count++, work->total_ns, ns);
    work->total_ns += ns;
    work->min_ns = MIN(work->min_ns, ns);
    work->max_ns = MAX(work->max_ns, ns);
    work->delayed_count += operation.id != 0;
    work->delay_ns += operation.delay_ns;
    struct argument argument;
    for (struct cursor in = cursor_over(operation.arguments); argument_read(&in, &argument);)
        work->bytes += argument.type == ARGUMENT_AMOUNT ? argument.value : 0;
}

static void add_weight(struct totals *totals, const struct event *event)
{
    bool is_sample = event->kind == EVENT_SAMPLE;
    uint64_t blocked_ns =
        is_sample ? 0 : overlap_ns(totals, excess(event->ns, event->value), event->ns);
    if (is_sample ? !in_range(totals, event->ns) : !blocked_ns)
        return;
    const struct slice *open = nesting_innermost(&totals->nesting, event->track);
    // Nodes belong to one track, and their numbers stay below the top bit.
    uint64_t key = key_pair(open ? open->node : event->track | 1u << 31, event->id);
    uint64_t id = map_get(&totals->weights, key);
    if (!id) {
        id = weight_add(totals->catalog, (struct weight_item){.track = event->track,
                                                              .node = open ? open->node : 0,
                                                              .stack = event->id});
        map_put(&totals->weights, key, id);
    }
    struct weight_item *weight = weight_edit(totals->catalog, id);
    weight->samples += is_sample;
    weight->cut_samples += is_sample && event->detail;
    weight->cpu_ns += is_sample ? event->value : 0;
    weight->blocked_ns += blocked_ns;
}

static void add_reading(struct totals *totals, uint64_t id, double value, double weight)
{
    struct counter_item *counter = counter_edit(totals->catalog, id);
    counter->min =
        double_bits(counter->count ? fmin(double_from_bits(counter->min), value) : value);
    counter->max =
        double_bits(counter->count ? fmax(double_from_bits(counter->max), value) : value);
    counter->weighted_sum = double_bits(double_from_bits(counter->weighted_sum) + value * weight);
    counter->weight = double_bits(double_from_bits(counter->weight) + weight);
    counter->count++;
}

static void release_held(struct totals *totals, uint64_t id, uint64_t until_ns)
{
    const struct held_value *held = VEC_REACH(totals->held, id);
    uint64_t lasted_ns = overlap_ns(totals, held->since_ns, until_ns);
    if (held->since_ns && (lasted_ns || in_range(totals, held->since_ns)))
        add_reading(totals, id, held->value, (double)MAX(lasted_ns, 1));
}

static void take_counter(struct totals *totals, const struct event *event)
{
    double value = double_from_bits(event->value);
    if (counter_at(totals->catalog, event->id)->holds) {
        release_held(totals, event->id, event->ns);
        totals->held.items[event->id] = (struct held_value){value, event->ns};
    } else if (in_range(totals, event->ns) && isfinite(value)) {
        add_reading(totals, event->id, value, 1);
    }
}

static NOINLINE void take_other(struct totals *totals, const struct event *event)
{
    if ((event->kind == EVENT_BEGIN || event->kind == EVENT_END) &&
        function_at(totals->catalog, event->id)->kind == FUNCTION_WAIT)
        return;
    nesting_take(&totals->nesting, event);
    if (event->kind == EVENT_SAMPLE || event->kind == EVENT_BLOCKED) {
        add_weight(totals, event);
    } else if (event->kind == EVENT_OPERATION) {
        add_operation(totals, event);
    } else if (event->kind == EVENT_COUNTER) {
        take_counter(totals, event);
    } else if (event->kind == EVENT_INSTANT && in_range(totals, event->ns)) {
        uint32_t node = node_under(totals, event->track,
                                   nesting_innermost(&totals->nesting, event->track), event->id);
        node_edit(totals->catalog, node)->calls++;
        add_amounts(totals, (struct amount_item){event->track, node}, event->ns, event->arguments);
    } else if (event->kind == EVENT_DETAIL || event->kind == EVENT_CHARGE) {
        const struct slice *open = nesting_innermost(&totals->nesting, event->track);
        add_amounts(totals, (struct amount_item){event->track, open ? open->node : 0, event->id},
                    event->ns, event->arguments);
    }
}

static void take(void *context, const struct event *event)
{
    struct totals *totals = context;
    if (LIKELY(event->kind <= EVENT_UNWOUND))
        nesting_take(&totals->nesting, event);
    else
        take_other(totals, event);
}

void totals_forget(struct catalog *catalog)
{
    static const enum item_kind kinds[] = {ITEM_NODE, ITEM_WEIGHT, ITEM_AMOUNT, ITEM_WORK};
    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        catalog->tables[kinds[i]].count = 0;
        catalog->tables[kinds[i]].fields.count = 0;
        catalog_add(catalog, kinds[i], NULL);
    }
    for (uint32_t id = 1; id < counter_count(catalog); id++) {
        struct counter_item *counter = counter_edit(catalog, id);
        *counter =
            (struct counter_item){counter->track, counter->name, counter->unit, counter->holds};
    }
}

void totals_begin(struct totals *totals, struct catalog *catalog, uint64_t from_ns, uint64_t to_ns)
{
    *totals = (struct totals){
        .catalog = catalog,
        .from_ns = from_ns,
        .to_ns = to_ns,
        .nesting = {.catalog = catalog,
                    .sink = {on_open, on_close, on_finish, totals},
                    .probe_cost_ps = fact_value(catalog, FACT_PROBE_COST_PS)},
    };
}

struct event_sink totals_sink(struct totals *totals)
{
    return (struct event_sink){take, totals};
}

void totals_end(struct totals *totals, uint64_t end_ns)
{
    nesting_end(&totals->nesting, end_ns);
    for (size_t id = 1; id < totals->held.count; id++) {
        uint64_t track_end_ns =
            track_at(totals->catalog, counter_at(totals->catalog, id)->track)->end_ns;
        release_held(totals, id, track_end_ns ? track_end_ns : end_ns);
    }
    VEC_FREE(totals->held);
    map_free(&totals->nodes);
    map_free(&totals->roots);
    map_free(&totals->weights);
    map_free(&totals->amounts);
    map_free(&totals->works);
}
