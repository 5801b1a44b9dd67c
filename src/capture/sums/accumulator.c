#include "capture/sums/accumulator.h"

#include "capture/facts.h"
#include "capture/operation.h"
#include "capture/sums/plain_calls.h"
#include "capture/sums/rare_calls.h"
#include "capture/sums/readings.h"
#include "capture/track_nesting.h"
#include "capture/wait.h"

static ALWAYS_INLINE struct node_total *node_of(struct accumulator *sums, const struct slice *slice)
{
    return &sums->totals.nodes.items[slice->node];
}

// 0 for a new path beyond the bound, and for any below a folded call.
static ALWAYS_INLINE uint32_t node_under(struct accumulator *sums, uint32_t track,
                                         const struct slice *parent, uint32_t function, uint64_t ns)
{
    uint32_t above = parent ? parent->node : 0, node = sums->totals.nodes.items[above].last_child;
    const struct node_total *last = &sums->totals.nodes.items[node];
    if (LIKELY(last->function == function && last->track == track))
        return node;
    if (LIKELY(sums->totals.nodes.count < MOST_NODES_UNPAID))
        node = totals_node(&sums->totals, track, above, function, ns);
    else if (parent && sums->totals.nodes.items[above].function != parent->function)
        return 0;
    else
        node = totals_find_node(&sums->totals, track, above, function);
    return sums->totals.nodes.items[above].last_child = node;
}

static ALWAYS_INLINE void count_call(struct accumulator *sums, struct slice *slice)
{
    if (slice->counted | slice->began_in_pause)
        return;
    node_of(sums, slice)->calls++;
    slice->counted = true;
}

static ALWAYS_INLINE void add_duration(struct accumulator *sums, const struct slice *slice)
{
    if (!slice->counted)
        return;
    struct node_total *node = node_of(sums, slice);
    durations_add(&node->durations, slice->earlier_ns);
    node->open_tails += slice->open_tail;
}

// A call that outlasts the window ends with it, whatever becomes of it later.
static NOINLINE void finish_early(struct accumulator *sums, struct slice *slice)
{
    add_duration(sums, slice);
    slice->counted = false;
}

static void add_amounts(struct accumulator *sums, struct amount_total place, uint64_t ns,
                        struct bytes arguments)
{
    struct argument argument;
    for (struct cursor in = cursor_over(arguments);
         in_range(sums, ns) && argument_read(&in, &argument);) {
        if (argument.type != ARGUMENT_AMOUNT || argument.name > sums->catalog->strings.texts.count)
            continue;
        place.name = (uint32_t)argument.name;
        totals_amount(&sums->totals, place, ns)->total += argument.value;
    }
}

static ALWAYS_INLINE void on_open(void *context, uint32_t track, struct slice *slice,
                                  const struct slice *parent, struct bytes arguments)
{
    struct accumulator *sums = context;
    bool is_inside = in_range(sums, slice->start.ns);
    if (UNLIKELY(!is_inside) && slice->start.ns > sums->to_ns)
        finish_early(sums, slice);
    slice->node = node_under(sums, track, parent, slice->function, slice->start.ns);
    if (UNLIKELY(!slice->node)) {
        slice->node = rare_calls_open(sums, track, slice, parent);
        is_inside &= node_of(sums, slice)->function == slice->function;
    }
    if (is_inside)
        count_call(sums, slice);
    if (UNLIKELY(arguments.size))
        add_amounts(sums, (struct amount_total){.track = track, .node = slice->node},
                    slice->start.ns, arguments);
}

// The part of a piece's time that counts.
static uint64_t net_inside_ns(const struct slice *slice, struct moment end, uint64_t inside_ns)
{
    uint64_t net_ns = end.net_ns - slice->start.net_ns, length_ns = end.ns - slice->start.ns;
    return inside_ns < length_ns ? (uint64_t)((__uint128_t)net_ns * inside_ns / length_ns) : net_ns;
}

static ALWAYS_INLINE void add_piece(struct accumulator *sums, struct slice *slice, uint64_t net_ns)
{
    count_call(sums, slice);
    slice->earlier_ns += net_ns;
    node_of(sums, slice)->total_ns += net_ns;
}

// For a piece that began in an earlier epoch, or is not wholly inside the window.
static NOINLINE void close_partly(struct accumulator *sums, uint32_t track, struct slice *slice,
                                  struct moment end, uint64_t inside_ns)
{
    if (slice->crossing == CROSSING_OPEN) {
        VEC_PUSH(sums->crossings.calls, {.slice = *slice, .end = end, .track = track});
        slice->crossing = CROSSING_FIRST + (uint32_t)sums->crossings.calls.count - 1;
        slice->counted |= inside_ns && !slice->began_in_pause;
        slice->earlier_ns += net_inside_ns(slice, end, inside_ns);
        return;
    }
    if (inside_ns)
        add_piece(sums, slice, net_inside_ns(slice, end, inside_ns));
    if (end.ns > sums->to_ns)
        finish_early(sums, slice);
}

static ALWAYS_INLINE void close_piece(struct accumulator *sums, uint32_t track, struct slice *slice,
                                      struct moment end)
{
    uint64_t inside_ns = overlap_ns(sums, track, slice->start.ns, end.ns);
    if (UNLIKELY(inside_ns < end.ns - slice->start.ns || slice->crossing))
        close_partly(sums, track, slice, end, inside_ns);
    else if (inside_ns)
        add_piece(sums, slice, end.net_ns - slice->start.net_ns);
}

static ALWAYS_INLINE void on_close(void *context, uint32_t track, struct slice *slice,
                                   struct moment end, struct bytes arguments)
{
    struct accumulator *sums = context;
    if (UNLIKELY(arguments.size))
        add_amounts(sums, (struct amount_total){.track = track, .node = slice->node}, end.ns,
                    arguments);
    if (LIKELY(!sums->rare) || !rare_calls_close(sums, track, slice, end))
        close_piece(sums, track, slice, end);
}

static ALWAYS_INLINE void on_finish(void *context, const struct slice *slice)
{
    struct accumulator *sums = context;
    if (UNLIKELY(slice->crossing >= CROSSING_FIRST) && !slice->continued) {
        struct crossing_call *call = &sums->crossings.calls.items[slice->crossing - CROSSING_FIRST];
        call->is_finished = true;
        call->slice.open_tail = slice->open_tail;
    } else {
        add_duration(sums, slice);
    }
}

void accumulator_add_call(struct accumulator *sums, const struct crossing_call *call)
{
    struct slice slice = call->slice;
    slice.counted &= in_range(sums, slice.start.ns);
    slice.earlier_ns = slice.counted ? slice.earlier_ns : 0;
    close_piece(sums, call->track, &slice, call->end);
    if (call->is_finished)
        add_duration(sums, &slice);
}

static void add_operation(struct accumulator *sums, const struct event *event)
{
    struct operation operation = operation_read(event);
    if (!in_range(sums, operation.start_ns))
        return;
    struct operation_details details = operation_details(sums->catalog, &operation);
    struct work_total *work = totals_work(&sums->totals,
                                          &(struct work_total){.track = event->track,
                                                               .function = event->id,
                                                               .kind = (uint32_t)operation.kind,
                                                               .stack = details.stack,
                                                               .flags = details.flags},
                                          event->ns);
    durations_add(&work->durations, operation.duration_ns);
    work->delayed_count += operation.id != 0;
    work->delay_ns += operation.delay_ns;
    work->bytes += details.bytes;
}

static uint32_t innermost_node(struct accumulator *sums, uint32_t track)
{
    const struct slice *open = nesting_innermost(&sums->nesting, track);
    return open ? open->node : 0;
}

static void add_weight(struct accumulator *sums, const struct event *event, uint32_t node)
{
    bool is_sample = event->kind == EVENT_SAMPLE;
    uint64_t blocked_ns =
        is_sample ? 0 : overlap_ns(sums, event->track, excess(event->ns, event->value), event->ns);
    if (is_sample ? !in_range(sums, event->ns) : !blocked_ns)
        return;
    struct weight_total *weight =
        totals_weight(&sums->totals, event->track, node, event->id, event->ns);
    weight->samples += is_sample;
    weight->cut_samples += is_sample && event->detail;
    weight->cpu_ns += is_sample ? event->value : 0;
    weight->blocked_ns += blocked_ns;
}

static void add_wait(struct accumulator *sums, const struct event *event)
{
    struct wait wait = wait_read(event);
    uint64_t length_ns = wait.end_ns - wait.start_ns,
             inside_ns = overlap_ns(sums, event->track, wait.start_ns, wait.end_ns);
    if (wait.flags & WAIT_PART || !inside_ns)
        return;
    struct waiting_total *sum = totals_waiting(
        &sums->totals,
        &(struct waiting_total){
            .track = event->track, .stack = event->id, .kind = wait.kind, .waker = wait.waker},
        event->ns);
    uint64_t ns = (uint64_t)((__uint128_t)wait.waited_ns * inside_ns / length_ns);
    // The pieces of a polled wait cannot be told from waits of their own.
    sum->count += wait.flags & WAIT_POLLED ? 0 : wait.count;
    sum->waited_ns += ns;
    sum->unfinished_ns += wait.flags & WAIT_UNFINISHED ? ns : 0;
}

void accumulator_add_timed(struct accumulator *sums, const struct event *event, uint32_t node)
{
    if (event->kind == EVENT_OPERATION) {
        add_operation(sums, event);
        return;
    }
    if (event->kind == EVENT_BLOCKED && event->arguments.size)
        add_wait(sums, event);
    add_weight(sums, event, node);
}

static uint64_t start_of(const struct event *event)
{
    return event->kind == EVENT_OPERATION ? operation_read(event).start_ns
           : event->kind == EVENT_BLOCKED
               ? MIN(excess(event->ns, event->value), wait_read(event).start_ns)
               : event->ns;
}

static void take_timed(struct accumulator *sums, const struct event *event)
{
    struct crossings *crossings = &sums->crossings;
    uint32_t node = innermost_node(sums, event->track);
    if (!crossings->before_ns || start_of(event) >= crossings->before_ns) {
        accumulator_add_timed(sums, event, node);
        return;
    }
    VEC_PUSH(crossings->events,
             {.event = *event, .node = node, .arguments_at = crossings->arguments.count});
    buffer_append(&crossings->arguments, event->arguments.data, event->arguments.size);
    crossings->reach_ns = MIN(crossings->reach_ns, start_of(event));
}

static void take_instant(struct accumulator *sums, const struct event *event)
{
    const struct slice *parent = nesting_innermost(&sums->nesting, event->track);
    uint32_t node = node_under(sums, event->track, parent, event->id, event->ns);
    if (!node)
        node = rare_calls_take_instant(sums, event, parent);
    sums->totals.nodes.items[node].calls++;
    add_amounts(sums, (struct amount_total){.track = event->track, .node = node}, event->ns,
                event->arguments);
}

static void take(void *context, const struct event *event)
{
    struct accumulator *sums = context;
    if ((event->kind == EVENT_BEGIN || event->kind == EVENT_END) &&
        function_at(sums->catalog, event->id)->kind == FUNCTION_WAIT)
        return;
    nesting_take(&sums->nesting, event);
    if (event->kind == EVENT_SAMPLE || event->kind == EVENT_BLOCKED ||
        event->kind == EVENT_OPERATION)
        take_timed(sums, event);
    else if (event->kind == EVENT_SWITCH || event->kind == EVENT_CLOSE)
        pauses_take(&sums->totals.pauses, sums->catalog, event);
    else if (event->kind == EVENT_COUNTER)
        readings_take(sums, event);
    else if (event->kind == EVENT_INSTANT && in_range(sums, event->ns))
        take_instant(sums, event);
    else if (event->kind == EVENT_CHARGE ||
             (event->kind == EVENT_DETAIL && counts_at(sums, event->track, event->ns)))
        add_amounts(sums,
                    (struct amount_total){.track = event->track,
                                          .node = innermost_node(sums, event->track),
                                          .stack = event->id},
                    event->ns, event->arguments);
}

static ALWAYS_INLINE struct slice_sink slice_sink_of(struct accumulator *sums)
{
    return (struct slice_sink){
        .open = on_open, .close = on_close, .finish = on_finish, .context = sums};
}

static void take_calls(void *context, struct event_decoder *decoder, uint64_t before_ns)
{
    struct accumulator *sums = context;
    if (!plain_calls_take(sums, decoder, before_ns))
        nesting_take_calls(&sums->nesting, slice_sink_of(sums), decoder, before_ns);
}

void accumulator_begin(struct accumulator *sums, const struct catalog *catalog, uint64_t from_ns,
                       uint64_t to_ns)
{
    *sums = (struct accumulator){
        .catalog = catalog,
        .from_ns = from_ns,
        .to_ns = to_ns,
        .nesting = {.catalog = catalog,
                    .sink = slice_sink_of(sums),
                    .probe_cost_ps = fact_value(catalog, FACT_PROBE_COST_PS)},
    };
    totals_init(&sums->totals);
}

struct event_sink accumulator_sink(struct accumulator *sums)
{
    return (struct event_sink){
        .take = take, .context = sums, .take_calls = take_calls, .takes_regions = true};
}

void accumulator_end(struct accumulator *sums, uint64_t end_ns)
{
    nesting_end(&sums->nesting, end_ns);
    readings_end(sums, end_ns);
    rare_calls_free(sums);
}

void accumulator_free(struct accumulator *sums)
{
    nesting_clear(&sums->nesting);
    rare_calls_free(sums);
    totals_free(&sums->totals);
    VEC_FREE(sums->held);
    VEC_FREE(sums->crossings.calls);
    VEC_FREE(sums->crossings.events);
    buffer_free(&sums->crossings.arguments);
}
