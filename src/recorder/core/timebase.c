#include "recorder/core/timebase.h"

#include <math.h>

#include "arch/cpu.h"
#include "base/files.h"
#include "base/units.h"

#define UNIT_SLOPE (UINT64_C(1) << 32)
// Start-up waits for this: long enough to give the first slope to a part in a thousand.
#define FIRST_BASELINE_NS (200 * NS_PER_US)
// Twice what NTP may do to the kernel's clock, so that the mapping can catch up with it.
#define MAX_SLEW 1e-3

bool timebase_kernel_trusts_cycles(void)
{
    SCOPED_BUFFER(scratch);
    const char *source =
        file_text(&scratch, "/sys/devices/system/clocksource/clocksource0/current_clocksource");
    return source && strcmp(source, CPU_COUNTER_CLOCKSOURCE "\n") == 0;
}

uint64_t timebase_ticks_now(const struct timebase *time)
{
    return time->uses_cycles ? cpu_cycles() : now_ns();
}

// Takes the tightest of a few pairs of readings, since one may be interrupted.
static struct time_segment read_both_clocks(void)
{
    struct time_segment best = {0};
    uint64_t least_ticks = UINT64_MAX;
    for (int attempt = 0; attempt < 5; attempt++) {
        uint64_t before = cpu_cycles(), ns = now_ns(), width = cpu_cycles() - before;
        if (width < least_ticks) {
            least_ticks = width;
            best = (struct time_segment){.ticks = before + width / 2, .ns = ns};
        }
    }
    return best;
}

void timebase_begin(struct timebase *time, bool uses_cycles)
{
    *time = (struct timebase){.uses_cycles = uses_cycles, .latest.slope = UNIT_SLOPE};
    time->origin = read_both_clocks();
}

void timebase_update(struct timebase *time)
{
    if (!time->uses_cycles)
        return;
    uint64_t interval_ns = MIN(time->latest.ns - time->origin.ns, NS_PER_S);
    if (time->segment_count && now_ns() < time->latest.ns + interval_ns)
        return;
    struct time_segment now;
    do
        now = read_both_clocks();
    while (now.ns < time->origin.ns + FIRST_BASELINE_NS);

    double slope = (double)(now.ns - time->origin.ns) / (double)(now.ticks - time->origin.ticks) *
                   (double)UNIT_SLOPE;
    if (!time->segment_count) {
        time->latest = time->origin;
        time->latest.slope = (uint64_t)slope;
    }
    uint64_t mapped_ns = timebase_ns(time, now.ticks);
    double slew = (double)(int64_t)(now.ns - mapped_ns) /
                  (double)MIN(2 * (now.ns - time->origin.ns), 2 * NS_PER_S);
    time->earlier[time->segment_count++ % TIMEBASE_SEGMENTS] = time->latest;
    time->latest = (struct time_segment){
        .ticks = now.ticks,
        .ns = mapped_ns,
        .slope = (uint64_t)(slope * (1 + fmax(-MAX_SLEW, fmin(slew, MAX_SLEW))))};
}

struct time_segment timebase_segment(const struct timebase *time, uint64_t ticks,
                                     uint64_t *end_ticks)
{
    const struct time_segment *segment = &time->latest;
    *end_ticks = UINT64_MAX;
    for (uint64_t back = 1;
         ticks < segment->ticks && back <= MIN(time->segment_count, TIMEBASE_SEGMENTS); back++) {
        *end_ticks = segment->ticks;
        segment = &time->earlier[(time->segment_count - back) % TIMEBASE_SEGMENTS];
    }
    return *segment;
}

uint64_t timebase_earlier_ns(const struct timebase *time, uint64_t ticks)
{
    uint64_t end_ticks;
    struct time_segment segment = timebase_segment(time, ticks, &end_ticks);
    if (ticks >= segment.ticks)
        return segment.ns + ticks_scaled(ticks - segment.ticks, segment.slope);
    return MAX(excess(segment.ns, ticks_scaled(segment.ticks - ticks, segment.slope)),
               time->origin.ns);
}
