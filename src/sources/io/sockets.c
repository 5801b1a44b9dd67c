// The calls on sockets that can wait, or end another's wait. They count in no file's totals.
#include <sys/socket.h>

#include "sources/io/channel_waits.h"
#include "sources/io/files.h"

#define FOR_SOCKETS IN_LIBC, .waits_for = WAITS_FOR_DESCRIPTOR

// The address is the program's, and may be a bad pointer.
static uint64_t number_at(const void *address, size_t size)
{
    if (!address || !agent.options.wait_threshold_ticks)
        return 0;
    uintptr_t start = (uintptr_t)address;
    bool is_on_stack = this_thread && start > cpu_stack_pointer() &&
                       thread_stack_holds(this_thread, cpu_stack_pointer()) &&
                       thread_stack_holds(this_thread, start + size);
    return is_on_stack || memory_may_be_read(address, size) ? channel_at_address(address, size) : 0;
}

// `receiver` is the number of the address that the call names, or 0.
static long use_socket(const struct hook *hook, const long *words, bool writes, uint64_t receiver,
                       uint64_t caller)
{
    struct channel_use use = {
        .channel = channel_find((int)words[0]), .fd = (int)words[0], .writes = writes};
    struct wait_report wait = {.kind = WAIT_UNKNOWN, .caller = caller};
    if (receiver)
        stamp_now(key_of(KEY_DATA, receiver));
    return channel_call(hook, words, &use, 1, &wait);
}

#define USES(function, writes, receiver)                                                        \
    HOOK(long, function, WORDS, FOR_SOCKETS)                                                    \
    {                                                                                           \
        return use_socket(&hook_##function, (const long[]){a, b, c, d, e, f}, writes, receiver, \
                          CALLER);                                                              \
    }

// clang-format off
USES(accept, false, 0) USES(accept4, false, 0)
USES(recv, false, 0) USES(recvfrom, false, 0) USES(recvmsg, false, 0) USES(recvmmsg, false, 0)
USES(send, true, 0) USES(sendto, true, number_at((const void *)e, (socklen_t)f))
USES(sendmsg, true, 0) USES(sendmmsg, true, 0) USES(shutdown, true, 0)
    // clang-format on

    HOOK(long, connect, WORDS, FOR_SOCKETS)
{
    uint64_t listener = number_at((const void *)b, (socklen_t)c);
    if (listener)
        stamp_now(key_of(KEY_DATA, listener));
    long result =
        blocking_call(&hook_connect, (const long[]){a, b, c, d, e, f}, WAIT_OUTSIDE, CALLER);
    struct channel *channel = channel_if_known((int)a);
    if (channel && channel->type == CHANNEL_SOCKET)
        channel->is_unconnected = true;
    return result;
}

HOOK(long, socketpair, (long domain, long type, long protocol, const int *ends), IN_LIBC,
     .wanted = &agent.options.io, .is_optional = true)
{
    long result = ((long (*)(long, long, long, const int *))hook_socketpair.original)(
        domain, type, protocol, ends);
    if ((int)result == 0 && agent.options.wait_threshold_ticks)
        channel_note_pair(ends[0], ends[1]);
    return result;
}
