#include "capture/detail/calendar.h"

#include "bare/hash.h"

// 4 ms: a sample's period, and more than NTP leaves between the nodes of a cluster.
#define LEAST_STRETCH_BITS 22
// 13 days.
#define MOST_CYCLE_BITS 50

struct calendar_plan calendar_plan_for(double share, uint64_t cycle_ns)
{
    unsigned halvings = 0, bits = 63 - (unsigned)__builtin_clzll(cycle_ns | 1);
    while (halvings < MOST_CYCLE_BITS - LEAST_STRETCH_BITS &&
           !(share * (double)(UINT64_C(1) << halvings) >= 1))
        halvings++;
    bits = MIN(MAX(bits, LEAST_STRETCH_BITS + halvings), MOST_CYCLE_BITS);
    return (struct calendar_plan){.cycle_bits = bits, .stretch_bits = bits - halvings};
}

// Each span of time hands its stretch to one of its halves.
static uint64_t stretch_start_ns(struct calendar_plan plan, uint64_t cycle)
{
    for (unsigned bits = plan.cycle_bits; bits > plan.stretch_bits; bits--)
        cycle = 2 * cycle + (hash_word(hash_word(cycle) + bits) >> 63);
    return cycle << plan.stretch_bits;
}

struct stretch calendar_next_stretch(struct calendar_plan plan, uint64_t offset_ns, uint64_t ns)
{
    uint64_t calendar_ns = ns + offset_ns, cycle = calendar_ns >> plan.cycle_bits,
             length_ns = UINT64_C(1) << plan.stretch_bits, start_ns = stretch_start_ns(plan, cycle);
    if (start_ns + length_ns <= calendar_ns)
        start_ns = stretch_start_ns(plan, cycle + 1);
    return (struct stretch){.start_ns = ns + excess(start_ns, calendar_ns),
                            .end_ns = start_ns + length_ns - offset_ns};
}
