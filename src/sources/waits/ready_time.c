// The kernel counts how long a thread was ready without a core, but /proc forgets that at its end.
#include <fcntl.h>

#include "agent/notifiers.h"
#include "agent/session.h"

// Reading the file takes some 10 microseconds, which only a thread that has run for long can spare.
#define LEAST_CPU_NS (2 * NS_PER_MS)

static void add_ready_time(struct record_usage *usage)
{
    char text[64] = "";
    long fd = usage->user_ns + usage->system_ns < LEAST_CPU_NS
                  ? -1
                  : SYS(openat, AT_FDCWD, "/proc/thread-self/schedstat", O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return;
    SYS(read, fd, text, sizeof text - 1);
    SYS(close, fd);
    const char *at = text;
    text_take_number(&at);
    usage->ready_ns = text_take_number(&at);
}
ON(thread_usage, add_ready_time, IN_EVERY_SESSION);
