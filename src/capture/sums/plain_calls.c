#include "capture/sums/plain_calls.h"

#include "capture/track_nesting.h"

// So far from a column's end, two events can be read without looking for it.
#define MARGIN_BYTES 32
// The shapes of an entry and its exit are no longer, and two words compare them.
#define PAIR_BYTES 16
// Below this, what is owed fits into 32 bits, which divide faster. It is a millisecond.
#define MOST_COST_PS 1000000000u

// The squares of a whole chunk of such calls fit into 64 bits.
#define LONGEST_REPEAT_NS 1000000

// What changes with each event. It is small enough for registers.
struct position {
    const uint8_t *shapes, *numbers;
    uint64_t sp;
    uint32_t owed_ps;
    struct moment now;
};

// Numbers of more than four bytes are left to the general way.
static ALWAYS_INLINE bool read_short(const uint8_t **at, uint64_t *value)
{
    uint64_t byte = *(*at)++;
    *value = byte;
    if (byte < 0x80)
        return true;
    // Each further byte takes back the flag of the one before.
    *value += ((byte = *(*at)++) - 1) << 7;
    if (LIKELY(byte < 0x80))
        return true;
    *value += ((byte = *(*at)++) - 1) << 14;
    if (LIKELY(byte < 0x80))
        return true;
    *value += ((byte = *(*at)++) - 1) << 21;
    return byte < 0x80;
}

// Reads what follows an event's kind and id, and moves the clocks as advance() does.
static ALWAYS_INLINE bool step(struct position *at, bool by_probe, uint64_t cost_ps,
                               uint64_t before_ns)
{
    uint64_t change, gap_ns;
    if (UNLIKELY(!read_short(&at->shapes, &change) || !read_short(&at->numbers, &gap_ns) ||
                 (!by_probe && *at->shapes++)))
        return false;
    at->sp += (uint64_t)zigzag_decode(change);
    at->owed_ps += by_probe ? (uint32_t)cost_ps : 0;
    uint32_t paid_ns = MIN((uint32_t)gap_ns, at->owed_ps / 1000);
    at->owed_ps = MIN(at->owed_ps - paid_ns * 1000, (uint32_t)cost_ps);
    at->now.ns += gap_ns;
    at->now.net_ns += gap_ns - paid_ns;
    return at->now.ns < before_ns;
}

static ALWAYS_INLINE void add_call(struct node_total *node, uint64_t net_ns, uint64_t earlier_ns)
{
    node->total_ns += net_ns;
    durations_add(&node->durations, earlier_ns + net_ns);
}

// Whether the shapes go on as they did `pair_bytes` earlier.
static ALWAYS_INLINE bool repeats(const uint8_t *shapes, size_t pair_bytes)
{
    return memcmp(shapes, shapes - pair_bytes, PAIR_BYTES) == 0;
}

// Where the fast way ends.
struct limits {
    const uint8_t *shapes, *numbers;
    uint64_t before_ns;
};

// Picoseconds, with what they have beyond whole nanoseconds.
struct fine_time {
    int64_t ps, odd_ps;
};

static ALWAYS_INLINE struct fine_time fine_time_of(uint32_t ps)
{
    return (struct fine_time){.ps = ps, .odd_ps = ps % 1000};
}

// What advance() does to the debt, without a division that the next event would wait for. Gives the
// gap's net time in ps.
static ALWAYS_INLINE uint64_t pay(struct fine_time *owed, struct fine_time added,
                                  struct fine_time most, uint64_t gap_ns)
{
    int64_t odd_ps = owed->odd_ps + added.odd_ps,
            rest_ps = owed->ps + (added.ps - (int64_t)gap_ns * 1000);
    odd_ps = odd_ps >= 1000 ? odd_ps - 1000 : odd_ps;
    int64_t kept_ps = MAX(rest_ps, odd_ps);
    // By a mask, since a branch here would be a guess.
    owed->odd_ps = odd_ps ^ ((odd_ps ^ most.odd_ps) & -(int64_t)(kept_ps > most.ps));
    owed->ps = MIN(kept_ps, most.ps);
    return (uint64_t)(kept_ps - rest_ps);
}

// Events come fastest from a loop around one short call. Its shapes repeat, so only its times need
// to be read.
static NOINLINE void take_repeats(struct node_total *node, struct position *shared,
                                  size_t pair_bytes, bool by_probe, uint32_t cost_ps,
                                  const struct limits *limits)
{
    struct position at = *shared;
    struct durations calls = {.min_ns = UINT64_MAX};
    uint64_t squares = 0, between_ps = 0;
    struct fine_time owed = fine_time_of(at.owed_ps), most = fine_time_of(cost_ps),
                     added = fine_time_of(by_probe ? cost_ps : 0);
    while (LIKELY(at.shapes <= limits->shapes && at.numbers <= limits->numbers &&
                  repeats(at.shapes, pair_bytes))) {
        const uint8_t *numbers = at.numbers;
        uint64_t outside_ns = numbers[0], inside_ns = numbers[1];
        if (LIKELY((outside_ns | inside_ns) < 0x80))
            numbers += 2;
        else if (!read_short(&numbers, &outside_ns) || !read_short(&numbers, &inside_ns) ||
                 inside_ns > LONGEST_REPEAT_NS)
            break;
        if (UNLIKELY(at.now.ns + outside_ns + inside_ns >= limits->before_ns))
            break;
        at.shapes += pair_bytes;
        at.numbers = numbers;
        at.now.ns += outside_ns + inside_ns;
        between_ps += pay(&owed, added, most, outside_ns);
        uint64_t ns = pay(&owed, added, most, inside_ns) / 1000;
        calls.min_ns = MIN(calls.min_ns, ns);
        calls.max_ns = MAX(calls.max_ns, ns);
        calls.sum_ns += ns;
        squares += ns * ns;
    }
    calls.count = (size_t)(at.shapes - shared->shapes) / pair_bytes;
    calls.sum_of_squares = squares;
    at.owed_ps = (uint32_t)owed.ps;
    at.now.net_ns += between_ps / 1000 + calls.sum_ns;
    node->calls += calls.count;
    node->total_ns += calls.sum_ns;
    durations_merge(&node->durations, &calls);
    *shared = at;
}

// 0 if the path is new, or the call may not be taken here.
static ALWAYS_INLINE uint32_t known_node(struct accumulator *sums,
                                         const struct track_nesting *track, const struct slice *top,
                                         uint32_t function, bool by_probe)
{
    struct node_total *nodes = sums->totals.nodes.items;
    uint32_t above = top ? top->node : 0, node = nodes[above].last_child;
    if (UNLIKELY(nodes[node].function != function || nodes[node].track != track->id))
        node = nodes[above].last_child =
            totals_find_node(&sums->totals, track->id, above, function);
    uint64_t kind = node ? function_at(sums->catalog, function)->kind : FUNCTION_WAIT;
    return (by_probe ? kind == FUNCTION_CODE &&
                           !map_get(&sums->nesting.demoted, key_pair(track->process, function))
                     : kind != FUNCTION_WAIT)
               ? node
               : 0;
}

// `head` is the event's kind and id, which have been read from `shapes`.
static ALWAYS_INLINE bool take_entry(struct accumulator *sums, struct track_nesting *track,
                                     struct position *at, const uint8_t *shapes, uint64_t head,
                                     bool by_probe, const struct limits *limits)
{
    uint64_t cost_ps = sums->nesting.probe_cost_ps, before_ns = limits->before_ns, sp = at->sp;
    uint32_t function = (uint32_t)(head >> EVENT_KIND_BITS);
    const struct slice *top = track->open.count ? &VEC_LAST(track->open) : NULL;
    if (UNLIKELY(!step(at, by_probe, cost_ps, before_ns) ||
                 track->open.count == track->open.capacity ||
                 (by_probe && top && (top->sp <= at->sp || top->sp > track->stack_high))))
        return false;
    uint32_t number = known_node(sums, track, top, function, by_probe);
    if (UNLIKELY(!number))
        return false;
    struct node_total *node = &sums->totals.nodes.items[number];
    node->calls++;
    // Most calls make none themselves, and need no place on the stack.
    struct position end = *at;
    uint64_t next_head;
    if (LIKELY(read_short(&end.shapes, &next_head)) && next_head == head + 1 &&
        LIKELY(step(&end, by_probe, cost_ps, before_ns) && end.sp == at->sp)) {
        add_call(node, end.now.net_ns - at->now.net_ns, 0);
        *at = end;
        size_t pair_bytes = (size_t)(end.shapes - shapes);
        if (end.sp == sp && pair_bytes <= PAIR_BYTES && end.shapes <= limits->shapes &&
            repeats(end.shapes, pair_bytes)) {
            struct position after = end;
            take_repeats(node, &after, pair_bytes, by_probe, (uint32_t)cost_ps, limits);
            *at = after;
        }
        return true;
    }
    track->open.items[track->open.count++] =
        (struct slice){.function = function,
                       .node = number,
                       .sp = by_probe ? at->sp : 0,
                       .start = at->now,
                       .kind = by_probe ? FUNCTION_CODE : FUNCTION_REGION,
                       .counted = true};
    return true;
}

_Static_assert(EVENT_EXIT == EVENT_ENTER + 1 && EVENT_END == EVENT_BEGIN + 1,
               "the head of an exit is that of its entry plus one");

static ALWAYS_INLINE bool take_exit(struct accumulator *sums, struct track_nesting *track,
                                    struct position *at, uint64_t head, bool by_probe,
                                    uint64_t before_ns)
{
    if (UNLIKELY(!track->open.count || !step(at, by_probe, sums->nesting.probe_cost_ps, before_ns)))
        return false;
    const struct slice *top = &VEC_LAST(track->open);
    if (UNLIKELY(top->function != head >> EVENT_KIND_BITS || !top->counted || top->crossing ||
                 top->start.ns < sums->from_ns ||
                 (by_probe
                      ? top->sp != at->sp || top->tail_chain ||
                            map_get(&sums->nesting.demoted, key_pair(track->process, top->function))
                      : top->kind != FUNCTION_REGION)))
        return false;
    add_call(&sums->totals.nodes.items[top->node], at->now.net_ns - top->start.net_ns,
             top->earlier_ns);
    track->open.count--;
    return true;
}

bool plain_calls_take(struct accumulator *sums, struct event_decoder *decoder, uint64_t before_ns)
{
    struct track_nesting *track = nesting_track(&sums->nesting, decoder->event.track);
    if (!takes_plain_calls(&sums->nesting, track) || sums->totals.pauses.by_track.count ||
        sums->rare || track->now.ns != decoder->event.ns || track->now.ns < sums->from_ns ||
        track->now.ns >= sums->to_ns || cursor_left(&decoder->shapes) < MARGIN_BYTES ||
        cursor_left(&decoder->numbers) < MARGIN_BYTES ||
        MAX(sums->nesting.probe_cost_ps, track->cost_owed_ps) > MOST_COST_PS)
        return false;
    before_ns = MIN(before_ns, sums->to_ns);
    const struct limits limits = {.shapes = decoder->shapes.end - MARGIN_BYTES,
                                  .numbers = decoder->numbers.end - MARGIN_BYTES,
                                  .before_ns = before_ns};
    struct position done = {.shapes = decoder->shapes.at,
                            .numbers = decoder->numbers.at,
                            .sp = decoder->event.sp,
                            .owed_ps = (uint32_t)track->cost_owed_ps,
                            .now = track->now};
    for (struct position at = done; at.shapes <= limits.shapes && at.numbers <= limits.numbers;
         done = at) {
        uint64_t head;
        if (UNLIKELY(!read_short(&at.shapes, &head)))
            break;
        uint64_t kind = head % (1 << EVENT_KIND_BITS);
        if (!(kind == EVENT_ENTER  ? take_entry(sums, track, &at, done.shapes, head, true, &limits)
              : kind == EVENT_EXIT ? take_exit(sums, track, &at, head, true, before_ns)
              : kind == EVENT_BEGIN
                  ? take_entry(sums, track, &at, done.shapes, head, false, &limits)
                  : kind == EVENT_END && take_exit(sums, track, &at, head, false, before_ns)))
            break;
    }
    decoder->shapes.at = done.shapes;
    decoder->numbers.at = done.numbers;
    decoder->event.sp = done.sp;
    decoder->event.ns = done.now.ns;
    track->cost_owed_ps = done.owed_ps;
    track->now = done.now;
    return true;
}
