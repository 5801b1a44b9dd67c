// Attributes, small macros and atomics that every folder uses.
#pragma once
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define MUST_USE __attribute__((warn_unused_result))
#define UNUSED __attribute__((unused))
#define NOINLINE __attribute__((noinline))
#define ALWAYS_INLINE inline __attribute__((always_inline))
#define THREAD_LOCAL __thread __attribute__((tls_model("initial-exec")))
#define PRINTF_LIKE(format_index) __attribute__((format(printf, format_index, (format_index) + 1)))
#define LIKELY(condition) __builtin_expect(!!(condition), 1)
#define UNLIKELY(condition) __builtin_expect(!!(condition), 0)

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define ALIGN_UP(value, alignment) (((value) + (alignment)-1) / (alignment) * (alignment))
#define ALIGN_DOWN(value, alignment) ((value) / (alignment) * (alignment))

// These evaluate an argument twice.
#undef MIN
#undef MAX
#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))

#define NS_PER_US UINT64_C(1000)
#define NS_PER_MS UINT64_C(1000000)
#define NS_PER_S UINT64_C(1000000000)
#define KIB UINT64_C(1024)
#define MIB (1024 * KIB)

#define LOAD(place) __atomic_load_n(&(place), __ATOMIC_ACQUIRE)
#define STORE(place, value) __atomic_store_n(&(place), value, __ATOMIC_RELEASE)
#define EXCHANGE(place, value) __atomic_exchange_n(&(place), value, __ATOMIC_SEQ_CST)
#define FETCH_ADD(place, value) __atomic_fetch_add(&(place), value, __ATOMIC_SEQ_CST)
// On failure, `expected` receives the current value.
#define COMPARE_SWAP(place, expected, value)                                           \
    __atomic_compare_exchange_n(&(place), &(expected), value, false, __ATOMIC_SEQ_CST, \
                                __ATOMIC_SEQ_CST)
// Orders accesses as this thread's own signal handlers see them.
#define SIGNAL_FENCE() __atomic_signal_fence(__ATOMIC_SEQ_CST)

// The difference, or 0 where it would be negative.
static inline uint64_t excess(uint64_t value, uint64_t base)
{
    return value > base ? value - base : 0;
}
