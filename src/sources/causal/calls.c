// The calls that wake or block a thread, and that only causal profiling has a use for.
#include "sources/waits/blocking.h"

#define FOR_CAUSAL IN_LIBC, .wanted = &agent.options.causal

#define WAKES(function)                                                       \
    HOOK(long, function, WORDS, FOR_CAUSAL)                                   \
    {                                                                         \
        delays_before_wake(CALLER);                                           \
        return ((word_function *)hook_##function.original)(a, b, c, d, e, f); \
    }

#define BLOCKS(function, cause)                                                                \
    HOOK(long, function, WORDS, FOR_CAUSAL, .waits_for = (cause))                              \
    {                                                                                          \
        return blocking_call(&hook_##function, (const long[]){a, b, c, d, e, f}, WAIT_UNKNOWN, \
                             CALLER);                                                          \
    }

// clang-format off
WAKES(kill) WAKES(tgkill) WAKES(sigqueue) WAKES(pthread_kill) WAKES(pthread_sigqueue) WAKES(pthread_cancel)
BLOCKS(semtimedop, WAITS_FOR_THREAD) BLOCKS(msgsnd, WAITS_FOR_THREAD) BLOCKS(msgrcv, WAITS_FOR_THREAD)
BLOCKS(mq_timedsend, WAITS_FOR_THREAD) BLOCKS(mq_timedreceive, WAITS_FOR_THREAD)
    // clang-format on
