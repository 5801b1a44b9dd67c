// The calls that wake or block a thread, and that only causal profiling has a use for.
#include "agent/blocking.h"

#define FOR_CAUSAL IN_LIBC, .wanted = &agent.options.causal

#define WAKES(function)                                                       \
    HOOK(long, function, WORDS, FOR_CAUSAL)                                   \
    {                                                                         \
        delays_pass((uintptr_t)__builtin_return_address(0));                  \
        return ((word_function *)hook_##function.original)(a, b, c, d, e, f); \
    }

#define BLOCKS(function, cause)                                   \
    HOOK(long, function, WORDS, FOR_CAUSAL, .waits_for = (cause)) \
    {                                                             \
        return blocking_call(a, b, c, d, e, f, &hook_##function); \
    }

// clang-format off
WAKES(kill) WAKES(tgkill) WAKES(sigqueue) WAKES(pthread_kill) WAKES(pthread_sigqueue) WAKES(pthread_cancel)
BLOCKS(pthread_timedjoin_np, WAITS_FOR_THREAD) BLOCKS(pthread_clockjoin_np, WAITS_FOR_THREAD)
BLOCKS(semtimedop, WAITS_FOR_THREAD) BLOCKS(msgsnd, WAITS_FOR_THREAD) BLOCKS(msgrcv, WAITS_FOR_THREAD)
BLOCKS(mq_timedsend, WAITS_FOR_THREAD) BLOCKS(mq_timedreceive, WAITS_FOR_THREAD)
BLOCKS(sendmmsg, WAITS_FOR_DESCRIPTOR) BLOCKS(recvmmsg, WAITS_FOR_DESCRIPTOR) BLOCKS(shutdown, WAITS_FOR_DESCRIPTOR)
    // clang-format on
