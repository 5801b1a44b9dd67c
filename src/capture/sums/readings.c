#include "capture/sums/readings.h"

#include "capture/facts.h"
#include "capture/recorded_settings.h"

static void add_reading(struct accumulator *sums, uint64_t id, uint64_t track, double value,
                        double weight)
{
    if (sums->crossings.mutes_readings)
        return;
    counter_total_merge(totals_counter(&sums->totals, (uint32_t)id, (uint32_t)track),
                        &(struct counter_total){.count = 1,
                                                .min = value,
                                                .max = value,
                                                .weighted_sum = value * weight,
                                                .weight = weight});
}

static void release_held(struct accumulator *sums, uint64_t id, uint64_t until_ns)
{
    const struct held_value *held = VEC_REACH(sums->held, id);
    uint64_t track = counter_at(sums->catalog, id)->track;
    if (!held->since_ns)
        return;
    uint64_t lasted_ns = overlap_ns(sums, track, held->since_ns, until_ns);
    if (lasted_ns || counts_at(sums, track, held->since_ns))
        add_reading(sums, id, track, held->value, (double)MAX(lasted_ns, 1));
}

static bool is_cumulative(const struct catalog *catalog, const struct counter_item *counter)
{
    const char *name = catalog_text(catalog, counter->name),
               *of_process = text_after(name, "process.");
    return track_at(catalog, counter->track)->kind == TRACK_THREAD ||
           text_after(name, "network.") ||
           (of_process && (strstr(of_process, "_time") || strstr(of_process, "_faults") ||
                           strstr(of_process, "_switches") || strstr(of_process, "_bytes")));
}

// A reading is kept only if it differs from the one before, so what it gained is recent. The half
// period allows for a recorder that comes late.
static uint64_t most_gain_age_ns(struct accumulator *sums)
{
    if (!sums->reading_period_ns) {
        SCOPED(settings_free) struct settings settings;
        recorded_settings_load(sums->catalog, &settings);
        sums->reading_period_ns = MAX(NS_PER_S / MAX(settings.process_sampling_freq, 1), 1);
    }
    return sums->reading_period_ns * 3 / 2;
}

// The share of a counter's gain, since its last reading or its track's start, that is in the
// window.
static double share_inside(struct accumulator *sums, uint64_t track, uint64_t since_ns, uint64_t ns)
{
    uint64_t start_ns =
        MAX(track_at(sums->catalog, track)->start_ns, fact_value(sums->catalog, FACT_START_NS));
    // A flight recorder has dropped the readings before.
    if (!since_ns && sums->from_ns && fact_value(sums->catalog, FACT_KEPT_FROM_NS) > start_ns)
        return 0;
    uint64_t from_ns = since_ns ? since_ns : start_ns;
    if (from_ns >= ns)
        return counts_at(sums, track, ns);
    if (overlap_ns(sums, track, from_ns, ns) == ns - from_ns)
        return 1;
    // Nothing is read during a pause.
    if (pauses_recorded_ns(&sums->totals.pauses, sums->catalog, track, from_ns, ns) == ns - from_ns)
        from_ns = MAX(from_ns, excess(ns, most_gain_age_ns(sums)));
    return (double)overlap_ns(sums, track, from_ns, ns) / (double)(ns - from_ns);
}

// A cumulative counter, such as CPU time, counts only what it gains within the window.
static void hold(struct accumulator *sums, const struct event *event, double value)
{
    release_held(sums, event->id, event->ns);
    struct held_value *held = &sums->held.items[event->id];
    const struct counter_item *counter = counter_at(sums->catalog, event->id);
    if (is_cumulative(sums->catalog, counter)) {
        double share = share_inside(sums, counter->track, held->since_ns, event->ns);
        held->left_out += round((value - held->left_out - held->value) * (1 - share));
        if (share > 0 && !counts_at(sums, counter->track, event->ns))
            add_reading(sums, event->id, counter->track, value - held->left_out, 1);
    }
    held->value = value - held->left_out;
    held->since_ns = event->ns;
}

// It ends the value before it, and so what it adds is left to whoever knows the window.
static void hold_first_of_epoch(struct accumulator *sums, const struct event *event, double value)
{
    struct crossings *crossings = &sums->crossings;
    uint64_t since_ns = sums->held.items[event->id].since_ns,
             track = counter_at(sums->catalog, event->id)->track;
    crossings->reach_ns =
        MIN(crossings->reach_ns, since_ns ? since_ns : track_at(sums->catalog, track)->start_ns);
    crossings->mutes_readings = true;
    hold(sums, event, value);
    crossings->mutes_readings = false;
    struct held_value *held = &sums->held.items[event->id];
    held->first =
        (struct first_reading){.ns = event->ns, .value = value, .left_out = held->left_out};
}

void readings_take(struct accumulator *sums, const struct event *event)
{
    double value = double_from_bits(event->value);
    if (!counter_at(sums->catalog, event->id)->holds) {
        if (in_range(sums, event->ns) && isfinite(value))
            add_reading(sums, event->id, event->track, value, 1);
    } else if (sums->crossings.before_ns && !VEC_REACH(sums->held, event->id)->first.ns) {
        hold_first_of_epoch(sums, event, value);
    } else {
        hold(sums, event, value);
    }
}

void readings_resume(struct accumulator *sums, uint32_t counter, struct held_value held)
{
    if (is_cumulative(sums->catalog, counter_at(sums->catalog, counter))) {
        held.left_out += held.value;
        held.value = 0;
    }
    held.first = (struct first_reading){0};
    *VEC_REACH(sums->held, counter) = held;
}

double readings_add_epoch(struct accumulator *sums, uint32_t counter, const struct held_value *last,
                          bool is_inside)
{
    if (last->first.ns)
        hold(sums, &(struct event){.id = counter, .ns = last->first.ns}, last->first.value);
    struct held_value *held = VEC_REACH(sums->held, counter);
    double shift = last->first.left_out - held->left_out;
    if (is_inside)
        *held = (struct held_value){.value = last->value + shift,
                                    .since_ns = last->since_ns,
                                    .left_out = last->left_out - shift};
    return shift;
}

void readings_end(struct accumulator *sums, uint64_t end_ns)
{
    for (size_t id = 1; id < sums->held.count; id++) {
        uint64_t track_end_ns =
            track_at(sums->catalog, counter_at(sums->catalog, id)->track)->end_ns;
        release_held(sums, id, track_end_ns ? track_end_ns : end_ns);
    }
    VEC_FREE(sums->held);
}
