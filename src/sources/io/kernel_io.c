#include "sources/io/kernel_io.h"

#include <fcntl.h>

#include "agent/notifiers.h"

// Reading the file takes 15 microseconds, as long as starting a thread. One that has worked for
// less than this, and made no call, cannot have moved the megabyte from which unseen bytes get a
// row.
#define LEAST_CPU_NS (100 * NS_PER_US)

DEFINE_FIELD(has_made_io_call);

struct kernel_io kernel_io_read(void)
{
    char text[256] = "";
    long fd = SYS(openat, AT_FDCWD, "/proc/thread-self/io", O_RDONLY | O_CLOEXEC),
         size = fd < 0 ? 0 : SYS(read, fd, text, sizeof text - 1);
    if (fd >= 0)
        SYS(close, fd);
    const char *at = text;
    uint64_t numbers[6];
    for (size_t i = 0; i < COUNT_OF(numbers); i++)
        numbers[i] = text_take_number(&at);
    return (struct kernel_io){.read = numbers[0],
                              .written = numbers[1],
                              .fetched = numbers[4],
                              .stored = numbers[5],
                              .own_read = (uint64_t)MAX(size, 0)};
}

// The report compares these totals with what the hooks saw.
static void add_to_usage(struct record_usage *usage)
{
    if (usage->user_ns + usage->system_ns < LEAST_CPU_NS && this_thread &&
        !*has_made_io_call(this_thread))
        return;
    struct kernel_io io = kernel_io_read();
    usage->read_bytes = io.read;
    usage->written_bytes = io.written;
    usage->fetched_bytes = io.fetched;
}
ON(thread_usage, add_to_usage, &agent.options.io);
