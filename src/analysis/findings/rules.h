// The rules that make findings. Each is a function `rule_NAME` in a file of its own.
#pragma once
#include "analysis/findings/evidence.h"

#define LOCK_ADVICE \
    "Move work out of the critical section, or give each part of the data a lock of its own."

// They run in this order, from the most specific cause to the most general, and each leaves out
// what those before it have explained. Those marked TALLIED read tallies, which filters do not
// narrow.
// clang-format off
#define RULES(X, TALLIED)   \
    X(crash)                \
    X(hang)                 \
    TALLIED(growing_memory) \
    X(python_waits)         \
    TALLIED(contended_lock) \
    X(semaphore_as_lock)    \
    TALLIED(files)          \
    TALLIED(page_faults)    \
    X(starved_consumer)     \
    X(slow_io)              \
    X(nccl)                 \
    X(gpu)                  \
    X(ranks)                \
    X(threads)              \
    X(communication)        \
    X(runtime_overhead)     \
    X(oversubscription)     \
    X(slow_steps)           \
    X(outliers)             \
    X(startup)              \
    X(hot_code)             \
    X(sleeping)
// clang-format on

#define RULE_DECLARATION(name) void rule_##name(struct evidence *evidence);
RULES(RULE_DECLARATION, RULE_DECLARATION)
