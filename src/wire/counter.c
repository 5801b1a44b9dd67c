#include "wire/counter.h"

#include <linux/perf_event.h>

#include "bare/sys.h"

long counter_open(const struct counter_choice *choice, uint64_t period)
{
    struct perf_event_attr event = {
        .type = choice->type,
        .size = PERF_ATTR_SIZE_VER5,
        .config = choice->config[0],
        .config1 = choice->config[1],
        .config2 = choice->config[2],
        .sample_period = period,
        .read_format = PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING,
        // A signal from inside the kernel would interrupt threads that are about to sleep.
        .exclude_kernel = period || !choice->counts_kernel,
        .exclude_hv = period || !choice->counts_kernel,
    };
    return SYS(perf_event_open, &event, 0, -1, -1, PERF_FLAG_FD_CLOEXEC);
}
