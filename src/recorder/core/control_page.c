#include "recorder/core/control_page.h"

#include <errno.h>
#include <fcntl.h>
#include <malloc.h>
#include <sys/eventfd.h>
#include <sys/resource.h>
#include <unistd.h>

#include "bare/sys.h"
#include "base/units.h"
#include "wire/causal.h"

// Longer than reading the largest DWARF takes. After it, agents take the recorder for stuck.
#define MAX_BUSY_NS (120 * NS_PER_S)
// Well below the time after which an agent gives up on a silent recorder.
#define HEARTBEAT_PERIOD_NS (500 * NS_PER_MS)

int shared_memory_create(const char *name, uint64_t *size)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_FSIZE, &limit) == 0)
        *size = MIN(*size, limit.rlim_cur);
    int fd = memfd_create(name, MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (fd >= 0 && (ftruncate(fd, (off_t)*size) < 0 ||
                    fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_SEAL) < 0)) {
        close(fd);
        return -1;
    }
    return fd;
}

// A futex cannot be polled, so this thread turns it into a descriptor.
static void *forward_wakeups(void *argument)
{
    struct control *control = argument;
    while (!LOAD(control->closing)) {
        sys_futex_wait(&control->page->wakeup, 0, HEARTBEAT_PERIOD_NS);
        if (EXCHANGE(control->page->wakeup, 0))
            eventfd_write(control->wake_fd, 1);
        if (now_ns() < LOAD(control->busy_until_ns))
            FETCH_ADD(control->page->heartbeat, 1);
    }
    return NULL;
}

struct error *control_open(struct control *control, uint64_t page_bytes)
{
    // Each thread's own heap would reserve 64 MiB of what `ulimit -v` allows.
    struct rlimit limit;
    if (getrlimit(RLIMIT_AS, &limit) == 0 && limit.rlim_cur != RLIM_INFINITY)
        mallopt(M_ARENA_MAX, 1);
    uint64_t size = page_bytes;
    *control = (struct control){.page_fd = shared_memory_create("kymo-control", &size),
                                .wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)};
    // Agents can do without the wake tables, for which `ulimit -f` may leave no room.
    uint64_t least_bytes = page_bytes == CONTROL_BYTES(false) ? WAKE_TABLES_OFFSET : page_bytes;
    void *page = size < least_bytes
                     ? MAP_FAILED
                     : mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, control->page_fd, 0);
    if (page == MAP_FAILED || control->wake_fd < 0)
        return error_errno("cannot make memory to share with the program");
    control->page = page;
    control->page->heartbeat = 1;

    _Static_assert(sizeof(pthread_mutex_t) <= sizeof control->page->alive, "room for the mutex");
    pthread_mutexattr_t attributes;
    pthread_mutexattr_init(&attributes);
    pthread_mutexattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
    pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST);
    pthread_mutex_init((pthread_mutex_t *)&control->page->alive, &attributes);
    pthread_mutex_lock((pthread_mutex_t *)&control->page->alive);
    errno = pthread_create(&control->wakeup_thread, NULL, forward_wakeups, control);
    control->has_wakeup_thread = !errno;
    return control->has_wakeup_thread ? NULL : error_errno("cannot start the recorder's threads");
}

void control_set_busy(struct control *control, bool busy)
{
    STORE(control->busy_until_ns, busy ? now_ns() + MAX_BUSY_NS : 0);
}

// The page stays mapped, since the mutex stays on this thread's list of robust ones.
void control_close(struct control *control)
{
    if (control->page)
        STORE(control->page->alive.word, 0);
    if (control->page && control->has_wakeup_thread) {
        STORE(control->closing, true);
        STORE(control->page->wakeup, 1);
        sys_futex_wake(&control->page->wakeup);
        pthread_join(control->wakeup_thread, NULL);
    }
    close(control->page_fd);
    close(control->wake_fd);
}
