// poll, select and epoll. Their wait is that of the descriptor which became ready first.
#include <errno.h>
#include <poll.h>
#include <sys/epoll.h>
#include <sys/select.h>

#include "agent/sampling/signals.h"
#include "sources/io/channel_waits.h"
#include "sources/io/files.h"
#include "sources/waits/processes.h"

// A thread that slept finds few descriptors ready, and a busy one must not pay for many.
#define MOST_READY 8
// As many descriptors as a large server has in its epoll sets. Only the pages in use take memory.
#define REGISTRATIONS 65536u
#define FD_BITS 24

struct ready {
    struct wait_report *wait;
    unsigned count;
};

static void take_ready(struct ready *ready, int fd, bool writes, bool has_ended)
{
    struct wait_report *wait = ready->wait, found = *wait;
    found.wake = (struct wake){0};
    found.kind = WAIT_UNKNOWN;
    ready->count++;
    struct channel_use use = {.channel = channel_find(fd), .fd = fd, .writes = writes};
    if (use.channel)
        channel_look_at(use.channel, fd);
    if (channel_explain(&use, &found, has_ended)
            ? !wait->wake.thread || found.wake.ticks < wait->wake.ticks
            : wait->kind == WAIT_UNKNOWN)
        *wait = found;
}

// The bits are the same for poll and epoll.
static void take_events(struct ready *ready, int fd, uint32_t events)
{
    bool has_ended = events & (POLLHUP | POLLRDHUP | POLLERR);
    if (events & (POLLIN | POLLHUP | POLLRDHUP))
        take_ready(ready, fd, false, has_ended);
    else if (events & (POLLOUT | POLLERR))
        take_ready(ready, fd, true, has_ended);
}

static void find_polled(struct ready *ready, const long *words, int count)
{
    const struct pollfd *polled = (const struct pollfd *)words[0];
    for (nfds_t i = 0; i < (nfds_t)words[1] && (int)ready->count < count; i++)
        take_events(ready, polled[i].fd, (uint16_t)polled[i].revents);
}

static void find_selected(struct ready *ready, const long *words, int count)
{
    for (int writes = 0; writes < 2; writes++) {
        const uint64_t *set = (const uint64_t *)words[1 + writes];
        for (int first = 0; set && first < (int)words[0]; first += 64)
            for (uint64_t bits = set[first / 64]; bits && (int)ready->count < count;
                 bits &= bits - 1)
                take_ready(ready, first + __builtin_ctzll(bits), writes, false);
    }
}

// epoll gives back only the program's own word for a descriptor. An entry is the descriptor, below
// the rest of that word's hash.
struct registrations {
    uint64_t entries[REGISTRATIONS];
};

PROCESS_STATE(struct registrations, registrations);

static uint64_t registration_hash(long set, const struct epoll_event *event)
{
    return hash_word(event->data.u64 ^ (uint64_t)(int)set << 48);
}

HOOK(long, epoll_ctl, (long set, long operation, long fd, const struct epoll_event *event), IN_LIBC,
     .wanted = &agent.options.io, .is_optional = true)
{
    long result = ((long (*)(long, long, long, const void *))hook_epoll_ctl.original)(
        set, operation, fd, event);
    struct registrations *known = (int)result == 0 && (int)operation != EPOLL_CTL_DEL &&
                                          agent.options.wait_threshold_ticks && io_thread()
                                      ? registrations()
                                      : NULL;
    if (known) {
        uint64_t hash = registration_hash(set, event);
        known->entries[hash % REGISTRATIONS] = hash >> FD_BITS << FD_BITS | (uint32_t)fd;
    }
    return result;
}

static void find_registered(struct ready *ready, const long *words, int count)
{
    const struct epoll_event *events = (const struct epoll_event *)words[1];
    const struct registrations *known = LOAD(*registrations_pointer());
    for (int i = 0; known && i < count; i++) {
        uint64_t hash = registration_hash(words[0], &events[i]),
                 entry = known->entries[hash % REGISTRATIONS];
        if (entry >> FD_BITS == hash >> FD_BITS)
            take_events(ready, (int)(entry % (1 << FD_BITS)), events[i].events);
    }
}

// `find` looks at `count` ready descriptors at most.
typedef void ready_finder(struct ready *ready, const long *words, int count);

static void explain(struct wait_report *wait, const long *words, int result, ready_finder *find)
{
    bool has_descriptors = find == find_polled ? words[1] : find != find_selected || (int)words[0];
    if (result == 0)
        wait->kind = !wait_has_timed_out(wait) ? WAIT_UNKNOWN
                     : has_descriptors         ? WAIT_TIMEOUT
                                               : WAIT_SLEEP;
    else if (result < 0 && errno == EINTR)
        wait_explain_signal(wait);
    else if (result > 0 && agent.options.wait_threshold_ticks)
        find(&(struct ready){.wait = wait, .count = 0}, words, MIN(result, MOST_READY));
    // It found the other end at work, or its own call took long.
    if (result > 0 && wait_is_for_track(wait->kind) && wait->wake.ticks >= wait->end_ticks &&
        !wait_has_slept(wait, false)) {
        wait->kind = WAIT_UNKNOWN;
        wait->wake = (struct wake){0};
    }
}

static long wait_for_events(const struct hook *hook, const long *words, ready_finder *find,
                            uint64_t caller)
{
    struct wait_report wait = {.kind = WAIT_UNKNOWN, .caller = caller};
    long result;
    if (blocking_call_timed(hook, words, &wait, &result)) {
        explain(&wait, words, (int)result, find);
        blocking_account(&wait);
    }
    return result;
}

static long wait_masked(const struct hook *hook, const long *words, ready_finder *find, long mask,
                        uint64_t caller)
{
    struct thread *thread = this_thread;
    bool blocked = thread && signals_enter_mask(thread, (const sigset_t *)mask);
    long result = wait_for_events(hook, words, find, caller);
    if (thread)
        signals_leave_mask(thread, blocked);
    return result;
}

#define POLLS(function, find)                                                                     \
    HOOK(long, function, WORDS, IN_LIBC, .waits_for = WAITS_FOR_EVENTS)                           \
    {                                                                                             \
        return wait_for_events(&hook_##function, (const long[]){a, b, c, d, e, f}, find, CALLER); \
    }
#define POLLS_WITH_MASK(function, find, mask)                                              \
    HOOK(long, function, WORDS, IN_LIBC, .waits_for = WAITS_FOR_EVENTS)                    \
    {                                                                                      \
        return wait_masked(&hook_##function, (const long[]){a, b, c, d, e, f}, find, mask, \
                           CALLER);                                                        \
    }

// clang-format off
POLLS(poll, find_polled)            POLLS_WITH_MASK(ppoll, find_polled, d)
POLLS(select, find_selected)        POLLS_WITH_MASK(pselect, find_selected, f)
POLLS(epoll_wait, find_registered)  POLLS_WITH_MASK(epoll_pwait, find_registered, e)
POLLS_WITH_MASK(epoll_pwait2, find_registered, e)
    // clang-format on
