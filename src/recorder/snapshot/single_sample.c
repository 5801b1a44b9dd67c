#include "recorder/snapshot/single_sample.h"

#include <linux/perf_event.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "arch/frames.h"
#include "bare/sys.h"
#include "base/files.h"

// The frames above these are read from the running thread, and seldom change.
#define COPIED_BYTES (24 * KIB)
#define RING_BYTES (32 * KIB)
// Soon, but not so soon that a thread that is mostly in the kernel drowns in interrupts.
#define PERIOD_NS (500 * NS_PER_US)

struct single_sample {
    struct perf_event_mmap_page page;
};

static size_t mapped_bytes(void)
{
    return (size_t)getpagesize() + MAX(RING_BYTES, (size_t)getpagesize());
}

struct single_sample *single_sample_request(int tid)
{
    struct perf_event_attr event = {
        .type = PERF_TYPE_SOFTWARE,
        .size = PERF_ATTR_SIZE_VER5,
        .config = PERF_COUNT_SW_TASK_CLOCK,
        .sample_period = PERIOD_NS,
        .sample_type = PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER,
        .sample_regs_user = UINT64_C(1) << PERF_REGISTER_FP | UINT64_C(1) << PERF_REGISTER_SP |
                            UINT64_C(1) << PERF_REGISTER_PC,
        .sample_stack_user = COPIED_BYTES,
        .disabled = true,
        .exclude_kernel = true,
        .exclude_hv = true,
    };
    SCOPED_FD int fd = (int)SYS(perf_event_open, &event, tid, -1, -1, PERF_FLAG_FD_CLOEXEC);
    // The mapping keeps the event alive. It switches itself off after one sample.
    struct single_sample *sample =
        fd < 0 ? NULL
               : sys_pointer_or_null(
                     SYS(mmap, 0, mapped_bytes(), PROT_READ | PROT_WRITE, MAP_SHARED, fd));
    if (sample)
        ioctl(fd, PERF_EVENT_IOC_REFRESH, 1);
    return sample;
}

bool single_sample_read(const struct single_sample *sample, struct remote_walk *walk)
{
    struct cursor in = cursor_over((struct bytes){(const uint8_t *)sample + getpagesize(),
                                                  MIN(LOAD(sample->page.data_head), RING_BYTES)});
    uint64_t type = cursor_fixed(&in, 4);
    cursor_fixed(&in, 4); // its flags and size
    if (type != PERF_RECORD_SAMPLE || cursor_fixed(&in, 8) != PERF_SAMPLE_REGS_ABI_64)
        return false;
    walk->fp = cursor_fixed(&in, 8);
    walk->sp = cursor_fixed(&in, 8);
    walk->pc = cursor_fixed(&in, 8);
    walk->top = cursor_bytes(&in, cursor_fixed(&in, 8));
    uint64_t copied_bytes = cursor_fixed(&in, 8);
    walk->top.size = MIN(walk->top.size, copied_bytes);
    return !in.failed;
}

void single_sample_free(struct single_sample *sample)
{
    if (sample)
        sys_unmap(sample, mapped_bytes());
}
