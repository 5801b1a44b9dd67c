#include "analysis/path/stretches.h"

#include "analysis/summaries/recorded_time.h"

// With more cycles the stretches get shorter than a program's steps. With fewer, a phase of the run
// is measured less exactly than to 3 points.
#define CYCLES 32

static void add_time(struct stretches *stretches, uint64_t start_ns, uint64_t end_ns,
                     uint64_t length_ns)
{
    VEC_PUSH(stretches->recorded, {.start_ns = start_ns,
                                   .end_ns = end_ns,
                                   .before_ns = stretches->length_ns,
                                   .length_ns = length_ns});
    stretches->length_ns += length_ns;
    stretches->cycle_ns = stretches->length_ns / CYCLES + 2;
}

void stretches_init(struct stretches *stretches, const struct profile *profile,
                    const struct excerpt *excerpt)
{
    *stretches = (struct stretches){.cycle_ns = 2, .excerpt_coverage = 1};
    if (excerpt) {
        stretches->excerpt_coverage = excerpt_coverage(excerpt);
        VEC_EACH (piece, excerpt->pieces)
            add_time(stretches, piece->start_ns, piece->end_ns, piece->stands_for_ns);
        return;
    }
    stretch_vec times = profile_recorded_times(profile);
    VEC_EACH (time, times)
        add_time(stretches, time->start_ns, time->end_ns, time->end_ns - time->start_ns);
    VEC_FREE(times);
}

void stretches_free(struct stretches *stretches)
{
    VEC_FREE(stretches->recorded);
}

static uint64_t scaled(uint64_t ns, uint64_t numerator, uint64_t denominator)
{
    return numerator == denominator ? ns
                                    : (uint64_t)((__uint128_t)ns * numerator / MAX(denominator, 1));
}

uint64_t stretches_recorded_ns(const struct stretches *stretches, uint64_t run_ns)
{
    size_t rank = VEC_RANK(stretches->recorded, start_ns, run_ns);
    if (!rank)
        return 0;
    const struct recorded_time *time = &stretches->recorded.items[rank - 1];
    return time->before_ns + scaled(MIN(run_ns, time->end_ns) - time->start_ns, time->length_ns,
                                    time->end_ns - time->start_ns);
}

uint64_t stretches_in_excerpt(const struct stretches *stretches, uint64_t at_ns, uint64_t amount)
{
    size_t rank =
        stretches->excerpt_coverage < 1 ? VEC_RANK(stretches->recorded, before_ns, at_ns) : 0;
    const struct recorded_time *time = rank ? &stretches->recorded.items[rank - 1] : NULL;
    return time ? scaled(amount, time->length_ns, time->end_ns - time->start_ns) : amount;
}

bool stretches_have_edge(const struct stretches *stretches, uint64_t from_ns, uint64_t to_ns)
{
    return stretches->excerpt_coverage < 1 &&
           VEC_RANK(stretches->recorded, before_ns, excess(from_ns, 1)) !=
               VEC_RANK(stretches->recorded, before_ns, to_ns);
}

// It differs from cycle to cycle, so as not to fall in step with the program.
static uint64_t stretch_start_ns(const struct stretches *stretches, uint64_t cycle)
{
    uint64_t scattered = hash_word(hash_word(cycle + 1));
    return cycle * stretches->cycle_ns +
           (uint64_t)((__uint128_t)scattered * (stretches->cycle_ns / 2) >> 64);
}

unsigned stretches_level_of(const struct stretches *stretches, uint64_t from_ns, uint64_t to_ns)
{
    uint64_t cycle = from_ns / stretches->cycle_ns, start_ns = stretch_start_ns(stretches, cycle);
    if (from_ns < start_ns)
        return to_ns >= start_ns ? STRETCH_LEVELS - 1 : 0;
    if (to_ns > from_ns && to_ns >= stretch_start_ns(stretches, cycle + 1))
        return STRETCH_LEVELS - 1;
    unsigned level = 0;
    while (level < STRETCH_LEVELS - 1 && from_ns - start_ns < stretches->cycle_ns >> (level + 1))
        level++;
    return level;
}

uint64_t stretches_widen(const struct stretches *stretches, uint64_t recorded_ns)
{
    if (!stretches->level || recorded_ns >= stretches->length_ns)
        return recorded_ns;
    uint64_t cycle = recorded_ns / stretches->cycle_ns,
             widened_ns = excess(recorded_ns, stretch_start_ns(stretches, cycle))
                          << stretches->level;
    return MIN(cycle * stretches->cycle_ns + MIN(widened_ns, stretches->cycle_ns),
               stretches->length_ns);
}

static void each_recorded_part(const struct stretches *stretches, uint64_t from_ns, uint64_t to_ns,
                               void (*take)(void *, uint64_t, uint64_t), void *context)
{
    for (size_t rank = VEC_RANK(stretches->recorded, before_ns, from_ns);
         rank && rank <= stretches->recorded.count && from_ns < to_ns; rank++) {
        const struct recorded_time *time = &stretches->recorded.items[rank - 1];
        uint64_t real_ns = time->end_ns - time->start_ns,
                 until_ns = MAX(from_ns, MIN(to_ns, time->before_ns + time->length_ns)),
                 start_ns = scaled(from_ns - time->before_ns, real_ns, time->length_ns),
                 end_ns = scaled(until_ns - time->before_ns, real_ns, time->length_ns);
        if (end_ns > start_ns)
            take(context, time->start_ns + start_ns, time->start_ns + end_ns);
        from_ns = until_ns;
    }
}

void stretches_each_part(const struct stretches *stretches, uint64_t from_ns, uint64_t to_ns,
                         void (*take)(void *context, uint64_t start_ns, uint64_t end_ns),
                         void *context)
{
    if (!stretches->level) {
        each_recorded_part(stretches, from_ns, to_ns, take, context);
        return;
    }
    while (from_ns < to_ns) {
        uint64_t cycle = from_ns / stretches->cycle_ns,
                 cycle_start_ns = cycle * stretches->cycle_ns,
                 until_ns = MIN(to_ns, cycle_start_ns + stretches->cycle_ns),
                 start_ns = stretch_start_ns(stretches, cycle);
        each_recorded_part(stretches, start_ns + ((from_ns - cycle_start_ns) >> stretches->level),
                           start_ns + ((until_ns - cycle_start_ns) >> stretches->level), take,
                           context);
        from_ns = until_ns;
    }
}
