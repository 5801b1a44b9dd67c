#include "recorder/metrics/growth.h"

// Under a second at the default rate, which is all start-up.
#define LEAST_READINGS 8
// The later half of the readings is judged in so many steps.
#define STEPS 4

struct rise {
    uint64_t bytes;
    const struct growth_reading *from, *to;
};

// The last reading before the process began to tidy up, which may take a quarter of its life.
static unsigned last_high_reading(const struct growth *growth)
{
    unsigned last = growth->count - 1;
    uint64_t high_bytes = 0;
    for (unsigned i = last - last / 4; i <= last; i++)
        high_bytes = MAX(high_bytes, growth->readings[i].bytes);
    while (growth->readings[last].bytes < high_bytes - high_bytes / 50)
        last--;
    return last;
}

// What the process never gave back after `first`. Temporary memory does not move that.
static const struct growth_reading *lowest_reading(const struct growth *growth, unsigned first,
                                                   unsigned last)
{
    const struct growth_reading *lowest = &growth->readings[first];
    for (unsigned i = first; i <= last; i++)
        lowest = growth->readings[i].bytes < lowest->bytes ? &growth->readings[i] : lowest;
    return lowest;
}

// A program with rounds, each of which builds something and frees it, ends as high as before.
static bool was_as_high_before(const struct growth *growth, const struct rise *rise)
{
    uint64_t high_bytes = 0;
    for (const struct growth_reading *reading = growth->readings; reading < rise->from; reading++)
        high_bytes = MAX(high_bytes, reading->bytes);
    return high_bytes + rise->bytes / 3 > rise->to->bytes &&
           high_bytes < rise->to->bytes + rise->bytes / 3;
}

// Filling a buffer that was allocated early comes to an end. A list that doubles has done so since
// the first quarter. A mapping that is still mostly empty may be an allocator's reserve.
static bool only_fills_buffers(const struct growth *growth, const struct rise *rise)
{
    const struct growth_reading *early = &growth->readings[(rise->to - growth->readings) / 4];
    return excess(rise->to->mapped_bytes, early->mapped_bytes) < rise->bytes / 4 &&
           rise->to->mapped_bytes >= rise->to->bytes &&
           rise->to->mapped_bytes / 4 < rise->to->bytes;
}

// It has no bytes unless it was steady: all steps but one have a quarter of the mean rise.
static struct rise steady_rise(const struct growth *growth)
{
    unsigned last = last_high_reading(growth), first = last / 2, rising = 0;
    struct rise rise = {.from = lowest_reading(growth, first, last)};
    const struct growth_reading *before = rise.from;
    uint64_t steps[STEPS], largest = 0;
    for (unsigned i = 0; i < STEPS; i++) {
        const struct growth_reading *floor =
            lowest_reading(growth, first + ((last - first) * (i + 1) + STEPS / 2) / STEPS, last);
        steps[i] = floor->bytes - before->bytes;
        // The last reading is a high one, so it may hold temporary memory.
        if (i == STEPS - 1 && steps[i] > 2 * largest)
            steps[i] = largest;
        else
            rise.to = floor;
        largest = MAX(largest, steps[i]);
        rise.bytes += steps[i];
        before = floor;
    }
    for (unsigned i = 0; i < STEPS; i++)
        rising += steps[i] > rise.bytes / STEPS / 4;
    rise.bytes = rise.to->bytes - rise.from->bytes;
    return rising >= STEPS - 1 && !was_as_high_before(growth, &rise) &&
                   !only_fills_buffers(growth, &rise)
               ? rise
               : (struct rise){0};
}

static void add_levels(struct growth *growth, struct catalog *catalog,
                       const struct growth_reading *reading, uint64_t sign)
{
    VEC_EACH (level, reading->levels) {
        tally_edit(catalog, level->id)->growth += sign * level->value;
        VEC_PUSH(growth->marked, level->id);
    }
}

static void store_rise(struct growth *growth, struct catalog *catalog, uint32_t track,
                       struct rise rise)
{
    VEC_EACH (id, growth->marked)
        tally_edit(catalog, *id)->growth = 0;
    growth->marked.count = 0;
    if (!rise.bytes && !track_at(catalog, track)->growth_bytes)
        return;
    track_edit(catalog, track)->growth_bytes = rise.bytes;
    track_edit(catalog, track)->growth_ns = rise.bytes ? rise.to->ns - rise.from->ns : 0;
    if (rise.bytes) {
        add_levels(growth, catalog, rise.to, 1);
        add_levels(growth, catalog, rise.from, -UINT64_C(1));
    }
}

static void thin_out(struct growth *growth)
{
    growth->count = GROWTH_READINGS / 2;
    for (size_t i = 0; i < growth->count; i++) {
        VEC_FREE(growth->readings[2 * i].levels);
        growth->readings[i] = growth->readings[2 * i + 1];
    }
    growth->stride_bits++;
}

void growth_take(struct growth *growth, struct catalog *catalog, uint32_t track, id_vec tallies,
                 struct memory_size size, uint64_t ns)
{
    if (growth->count == GROWTH_READINGS)
        thin_out(growth);
    if (!size.used_bytes || !(++growth->skipped >> growth->stride_bits))
        return;
    growth->skipped = 0;
    struct growth_reading *reading = &growth->readings[growth->count++];
    *reading = (struct growth_reading){
        .bytes = size.used_bytes, .mapped_bytes = size.mapped_bytes, .ns = ns};
    VEC_EACH (id, tallies) {
        const struct tally_item *tally = tally_at(catalog, *id);
        uint64_t value =
            tally->values[tally->kind == TALLY_HEAP ? (int)HEAP_LIVE_BYTES : FAULT_TIME];
        if (value)
            VEC_PUSH(reading->levels, {.id = *id, .value = value});
    }
    if (growth->count >= LEAST_READINGS)
        store_rise(growth, catalog, track, steady_rise(growth));
}

void growth_free(struct growth *growth)
{
    for (unsigned i = 0; i < growth->count; i++)
        VEC_FREE(growth->readings[i].levels);
    VEC_FREE(growth->marked);
}
