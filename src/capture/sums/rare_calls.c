#include "capture/sums/rare_calls.h"

#include "bare/bounds.h"
#include "capture/sums/readings.h"
#include "capture/track_nesting.h"

static const struct bound nodes_bound = {
    .size = MOST_NODES_UNPAID, .step = 2048, .first_price = NS_PER_MS};
// An instant has no length, so a thousand count as the first price.
#define INSTANT_NS NS_PER_US

// One function's folded calls on one track.
struct open_calls {
    uint64_t count;
    uint32_t node;     // the last that one was folded into
    bool is_recursive; // the function is among the callers of that node
};

struct rare_calls {
    uint32_t function; // RARE_PATHS; 0 in a capture whose recorder did not bound its tables
    uint64_t paid_nodes;
    VEC(struct moment) last; // by track: up to when own time has been charged
    VEC(struct open_calls) open;
    struct map open_index;
    struct candidates candidates;
};

static struct rare_calls *state_of(struct accumulator *sums)
{
    if (sums->rare)
        return sums->rare;
    sums->rare = NEW(struct rare_calls);
    uint32_t name = strings_find(&sums->catalog->strings, RARE_PATHS);
    for (uint32_t id = 1; name && id < function_count(sums->catalog); id++)
        if (function_at(sums->catalog, id)->name == name && !sums->rare->function)
            sums->rare->function = id;
    return sums->rare;
}

static struct node_total *node_numbered(struct accumulator *sums, uint32_t id)
{
    return &sums->totals.nodes.items[id];
}

static bool is_folded(struct accumulator *sums, const struct slice *slice)
{
    return slice && node_numbered(sums, slice->node)->function != slice->function;
}

// Each node can get one of RARE_PATHS below it, so those do not count.
static uint64_t price_ns(const struct rare_calls *rare)
{
    return bound_price(nodes_bound, MOST_NODES_UNPAID + rare->paid_nodes);
}

// Adds to the weight of a path below a caller that has a node.
static bool has_paid(struct accumulator *sums, uint32_t track, uint32_t above, uint32_t function,
                     uint64_t ns)
{
    uint64_t key = hash_word(key_pair(above, function)) + track;
    if (candidates_credit(&sums->rare->candidates, key, ns)->weight < price_ns(sums->rare))
        return false;
    sums->rare->paid_nodes++;
    return true;
}

static struct open_calls *open_calls_of(struct rare_calls *rare, uint32_t track, uint32_t function)
{
    uint64_t place = map_get(&rare->open_index, key_pair(track, function));
    if (!place) {
        VEC_ADD(rare->open);
        map_put(&rare->open_index, key_pair(track, function), place = rare->open.count);
    }
    return &rare->open.items[place - 1];
}

// The part of that time that counts.
static uint64_t net_between(const struct accumulator *sums, uint32_t track, struct moment from,
                            struct moment to)
{
    uint64_t inside_ns = overlap_ns(sums, track, from.ns, to.ns),
             length_ns = excess(to.ns, from.ns), net_ns = excess(to.net_ns, from.net_ns);
    return inside_ns < length_ns ? (uint64_t)((__uint128_t)net_ns * inside_ns / length_ns) : net_ns;
}

// Since when the innermost slice has had no callee.
static struct moment alone_since(struct accumulator *sums, uint32_t track,
                                 const struct slice *slice)
{
    struct moment last = *VEC_REACH(sums->rare->last, track);
    return last.ns > slice->start.ns ? last : slice->start;
}

static const struct slice *caller_of(struct accumulator *sums, uint32_t track,
                                     const struct slice *slice)
{
    return slice > sums->nesting.tracks.items[track]->open.items ? slice - 1 : NULL;
}

static uint32_t rare_node_under(struct accumulator *sums, uint32_t track,
                                const struct slice *parent, uint64_t ns)
{
    return is_folded(sums, parent) ? parent->node
                                   : totals_node(&sums->totals, track, parent ? parent->node : 0,
                                                 sums->rare->function, ns);
}

// The innermost slice has lasted long enough to pay for a node, and so have its folded callers.
// What they have done so far is below RARE_PATHS of their new nodes. The price may rise meanwhile.
static NOINLINE void unfold(struct accumulator *sums, uint32_t track, struct slice *innermost,
                            uint64_t ns)
{
    struct slice *slice = innermost;
    while (is_folded(sums, caller_of(sums, track, slice)))
        slice--;
    for (bool pays = true; slice <= innermost; slice++) {
        const struct slice *parent = caller_of(sums, track, slice);
        pays &= excess(ns, slice->start.ns) >= price_ns(sums->rare);
        if (!pays) {
            slice->node = rare_node_under(sums, track, parent, ns);
            continue;
        }
        sums->rare->paid_nodes++;
        struct open_calls *open = open_calls_of(sums->rare, track, slice->function);
        open->count = excess(open->count, 1);
        slice->node = totals_node(&sums->totals, track, parent ? parent->node : 0, slice->function,
                                  slice->start.ns);
        uint64_t earlier_ns =
            net_between(sums, track, slice->start,
                        slice < innermost ? slice[1].start : alone_since(sums, track, slice));
        if (earlier_ns) {
            uint32_t rare_node = rare_node_under(sums, track, slice, ns);
            node_numbered(sums, rare_node)->total_ns += earlier_ns;
        }
    }
}

static void unfold_if_long(struct accumulator *sums, uint32_t track, const struct slice *innermost,
                           uint64_t ns)
{
    slice_vec *open = &sums->nesting.tracks.items[track]->open;
    if (is_folded(sums, innermost) && excess(ns, innermost->start.ns) >= price_ns(sums->rare))
        unfold(sums, track, open->items + (innermost - open->items), ns);
}

static void charge_own_time(struct accumulator *sums, uint32_t track, const struct slice *slice,
                            struct moment now)
{
    uint64_t ns = net_between(sums, track, alone_since(sums, track, slice), now);
    if (ns)
        totals_rare(&sums->totals, track, slice->function, now.ns)->self_ns += ns;
}

uint32_t rare_calls_open(struct accumulator *sums, uint32_t track, const struct slice *slice,
                         const struct slice *parent)
{
    struct rare_calls *rare = state_of(sums);
    unfold_if_long(sums, track, parent, slice->start.ns);
    if (is_folded(sums, parent))
        charge_own_time(sums, track, parent, slice->start);
    if (!rare->function || function_is_hooked(function_at(sums->catalog, slice->function)))
        return totals_node(&sums->totals, track, parent ? parent->node : 0, slice->function,
                           slice->start.ns);
    open_calls_of(rare, track, slice->function)->count++;
    return rare_node_under(sums, track, parent, slice->start.ns);
}

// Ends the call. A function's total time is that of its outermost calls.
static bool was_outermost(struct accumulator *sums, uint32_t track, const struct slice *slice)
{
    struct open_calls *open = open_calls_of(sums->rare, track, slice->function);
    open->count = excess(open->count, 1);
    if (open->count)
        return false;
    if (EXCHANGE(open->node, slice->node) != slice->node) {
        uint32_t above = slice->node;
        while (above && node_numbered(sums, above)->function != slice->function)
            above = node_numbered(sums, above)->parent;
        open->is_recursive = above;
    }
    return !open->is_recursive;
}

static void add_folded(struct accumulator *sums, uint32_t track, struct slice *slice,
                       struct moment end)
{
    const struct slice *parent = caller_of(sums, track, slice);
    uint64_t net_ns = net_between(sums, track, slice->start, end);
    bool is_outermost = was_outermost(sums, track, slice);
    // It is summed in the epoch in which it ends.
    slice->crossing = 0;
    if (!net_ns && !in_range(sums, slice->start.ns))
        return;
    charge_own_time(sums, track, slice, end);
    struct rare_total *total = totals_rare(&sums->totals, track, slice->function, end.ns);
    struct node_total *node = node_numbered(sums, slice->node);
    total->total_ns += is_outermost ? net_ns : 0;
    slice->earlier_ns += net_ns;
    if (!slice->counted && !slice->began_in_pause) {
        slice->counted = true;
        total->calls++;
        node->calls++;
        durations_add(&total->durations, net_ns);
    }
    if (is_folded(sums, parent))
        return;
    node->total_ns += net_ns;
    uint32_t above = node->parent;
    if (has_paid(sums, track, above, slice->function, net_ns))
        totals_node(&sums->totals, track, above, slice->function, end.ns);
}

bool rare_calls_close(struct accumulator *sums, uint32_t track, struct slice *slice,
                      struct moment end)
{
    unfold_if_long(sums, track, slice, end.ns);
    bool was_folded = is_folded(sums, slice);
    if (was_folded)
        add_folded(sums, track, slice, end);
    *VEC_REACH(sums->rare->last, track) = end;
    return was_folded;
}

uint32_t rare_calls_take_instant(struct accumulator *sums, const struct event *event,
                                 const struct slice *parent)
{
    uint32_t above = parent ? parent->node : 0;
    // Steps are found by their marks' nodes.
    if (!state_of(sums)->function ||
        function_at(sums->catalog, event->id)->kind == FUNCTION_PROGRESS ||
        (!is_folded(sums, parent) && has_paid(sums, event->track, above, event->id, INSTANT_NS)))
        return totals_node(&sums->totals, event->track, above, event->id, event->ns);
    totals_rare(&sums->totals, event->track, event->id, event->ns)->calls++;
    return rare_node_under(sums, event->track, parent, event->ns);
}

void rare_calls_free(struct accumulator *sums)
{
    struct rare_calls *rare = EXCHANGE(sums->rare, NULL);
    if (!rare)
        return;
    VEC_FREE(rare->last);
    VEC_FREE(rare->open);
    map_free(&rare->open_index);
    free(rare);
}
