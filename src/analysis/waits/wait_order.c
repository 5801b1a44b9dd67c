#include "analysis/waits/wait_order.h"

// Few samples fall inside one wait, and each thread holds this many.
#define MOST_HELD 64
// Shorter gaps are the jitter of the sampling clock.
#define SHORTEST_GAP_NS (10 * NS_PER_MS)

struct held_samples {
    VEC(struct event) samples;
    uint64_t passed_until_ns;
};

static void pass_on(struct wait_order *order, struct held_samples *held, const struct event *event)
{
    order->sink.take(order->sink.context, event);
    held->passed_until_ns = event->ns;
}

static void release_oldest(struct wait_order *order, struct held_samples *held, size_t count)
{
    for (size_t i = 0; i < count; i++)
        pass_on(order, held, &held->samples.items[i]);
    held->samples.count -= count;
    for (size_t i = 0; i < held->samples.count; i++)
        held->samples.items[i] = held->samples.items[i + count];
}

static uint64_t start_of(const struct event *sample)
{
    return excess(sample->ns, sample->value);
}

static void release_with_wait(struct wait_order *order, struct held_samples *held,
                              struct event wait)
{
    const struct event *samples = held->samples.items;
    size_t count = held->samples.count;
    uint64_t slept_before_ns[MOST_HELD] = {0},
             left_ns = count ? excess(samples[count - 1].ns, start_of(&wait)) : 0;
    left_ns = MIN(left_ns, wait.value);
    for (size_t i = count; left_ns > SHORTEST_GAP_NS && i--;) {
        uint64_t gap_ns =
            excess(start_of(&samples[i]), i ? samples[i - 1].ns : held->passed_until_ns);
        slept_before_ns[i] = gap_ns > SHORTEST_GAP_NS ? MIN(gap_ns, left_ns) : 0;
        left_ns -= slept_before_ns[i];
    }
    for (size_t i = 0; i < count; i++) {
        struct event piece = wait;
        piece.ns = start_of(&samples[i]);
        piece.value = slept_before_ns[i];
        wait.value -= piece.value;
        if (piece.value)
            pass_on(order, held, &piece);
        pass_on(order, held, &samples[i]);
    }
    held->samples.count = 0;
    if (wait.value)
        pass_on(order, held, &wait);
}

void wait_order_take(struct wait_order *order, const struct event *event)
{
    if (event->kind == EVENT_BLOCKED && !event->value)
        return;
    VEC_REACH(order->tracks, event->track);
    struct held_samples *held = &order->tracks.items[event->track];
    if (event->kind == EVENT_BLOCKED) {
        release_with_wait(order, held, *event);
        return;
    }
    if (held->samples.count == MOST_HELD)
        release_oldest(order, held, MOST_HELD / 2);
    // Without the arguments, which last only as long as this call.
    VEC_PUSH(held->samples, {.kind = event->kind,
                             .id = event->id,
                             .track = event->track,
                             .detail = event->detail,
                             .ns = event->ns,
                             .value = event->value});
}

void wait_order_end(struct wait_order *order)
{
    VEC_EACH (held, order->tracks) {
        release_oldest(order, held, held->samples.count);
        VEC_FREE(held->samples);
    }
    VEC_FREE(order->tracks);
}
