#include "capture/detail/slow_steps.h"

#include "capture/facts.h"

// Any thread loses its core for a few time slices now and then.
#define LEAST_SLOW_NS (20 * NS_PER_MS)
// Before so many, it is not known what is usual.
#define LEAST_STEPS 8
// A slow step takes this many times the mean.
#define LEAST_SLOWNESS 2
// The longest step is forgotten after one or two such parts of the run's age.
#define MEMORY_PARTS 4
// They take 4 MB. Beyond this all are forgotten, as when threads come and go.
#define MOST_RHYTHMS 65536

struct rhythm {
    uint64_t first_ns, last_ns, count;
    uint64_t longest_ns[2]; // since `period_start_ns`, and in the period before
    uint64_t period_start_ns;
};

static struct rhythm *rhythm_of(struct slow_steps *steps, uint32_t track, uint32_t function)
{
    uint64_t place = map_get(&steps->index, key_pair(track, function));
    if (place)
        return &steps->rhythms.items[place - 1];
    if (steps->rhythms.count == MOST_RHYTHMS) {
        steps->rhythms.count = 0;
        map_free(&steps->index);
    }
    map_put(&steps->index, key_pair(track, function), steps->rhythms.count + 1);
    return VEC_ADD(steps->rhythms);
}

static void take_long_step(struct slow_steps *steps, struct rhythm *rhythm, struct stretch step)
{
    uint64_t ns = step.end_ns - step.start_ns,
             age_ns = excess(step.start_ns, fact_value(steps->catalog, FACT_START_NS)),
             periods = excess(step.start_ns, rhythm->period_start_ns) / (age_ns / MEMORY_PARTS + 1);
    if (periods) {
        rhythm->longest_ns[1] = periods == 1 ? rhythm->longest_ns[0] : 0;
        rhythm->longest_ns[0] = 0;
        rhythm->period_start_ns = step.start_ns;
    }
    if (rhythm->count > LEAST_STEPS && ns > MAX(rhythm->longest_ns[0], rhythm->longest_ns[1]) &&
        ns / LEAST_SLOWNESS > excess(step.start_ns, rhythm->first_ns) / (rhythm->count - 1))
        VEC_PUSH(steps->found, step);
    rhythm->longest_ns[0] = MAX(rhythm->longest_ns[0], ns);
}

static ALWAYS_INLINE void take_beat(struct slow_steps *steps, struct rhythm *rhythm, uint64_t ns)
{
    if (UNLIKELY(!rhythm->count))
        rhythm->first_ns = ns;
    else if (UNLIKELY(ns >= rhythm->last_ns + LEAST_SLOW_NS))
        take_long_step(steps, rhythm, (struct stretch){.start_ns = rhythm->last_ns, .end_ns = ns});
    rhythm->last_ns = MAX(rhythm->last_ns, ns);
    rhythm->count++;
}

void slow_steps_scan(struct slow_steps *steps, struct event_decoder *decoder)
{
    const struct event *event = &decoder->event;
    struct rhythm of_any = *rhythm_of(steps, event->track, 0);
    while (event_decode(decoder)) {
        if (event->kind > EVENT_INSTANT)
            continue;
        take_beat(steps, &of_any, event->ns);
        if (event->id && (event->kind == EVENT_BEGIN || event->kind == EVENT_INSTANT))
            take_beat(steps, rhythm_of(steps, event->track, event->id), event->ns);
    }
    *rhythm_of(steps, event->track, 0) = of_any;
}

void slow_steps_free(struct slow_steps *steps)
{
    VEC_FREE(steps->rhythms);
    VEC_FREE(steps->found);
    map_free(&steps->index);
}
