// System calls that bypass libc. They leave errno alone, are no cancellation points, and meet
// neither our own hooks nor a sanitizer's. A failure is the negated error number.
//
// Any of them can fail: one that a seccomp filter forbids is not made, and gives -EPERM.
#pragma once
#include <linux/futex.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <time.h>

#include "arch/cpu.h"
#include "bare/compiler.h"
#include "bare/seccomp.h"

// A runtime's tool uses libc as the runtime does, and has no filters of its own to consult.
#ifdef KYMO_TOOL_LIBRARY
#define sys_call cpu_system_call
#else
long sys_call(long number, long a, long b, long c, long d, long e, long f);
#endif

#define SYS_SIX_WORDS(none, a, b, c, d, e, f, ...) \
    (long)(a), (long)(b), (long)(c), (long)(d), (long)(e), (long)(f)
#define SYS_WORDS(...) SYS_SIX_WORDS(__VA_ARGS__, 0, 0, 0, 0, 0, 0, 0)
#define SYS(name, ...) sys_call(SYS_##name, SYS_WORDS(0, ##__VA_ARGS__))

// Whether seccomp allows a call. SYS_REQUIRE also counts a refusal, as making the call would.
#define SYS_IS_ALLOWED(name, ...) \
    seccomp_allows(SYS_##name, (const long[]){SYS_WORDS(0, ##__VA_ARGS__)}, false)
#define SYS_REQUIRE(name, ...) \
    seccomp_allows(SYS_##name, (const long[]){SYS_WORDS(0, ##__VA_ARGS__)}, true)

#define DESCRIPTOR_LINK "/proc/thread-self/fd/"

static inline void *sys_pointer_or_null(long result)
{
    return result < 0 ? NULL : (void *)result;
}

// Zeroed private memory, or NULL.
static inline void *sys_map(size_t size)
{
    return sys_pointer_or_null(SYS(mmap, 0, size, PROT_READ | PROT_WRITE,
                                   MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1));
}

static inline void sys_unmap(const void *memory, size_t size)
{
    SYS(munmap, memory, size);
}

static inline uint64_t timespec_to_ns(struct timespec time)
{
    return (uint64_t)time.tv_sec * NS_PER_S + (uint64_t)time.tv_nsec;
}

static inline uint64_t timeval_to_ns(struct timeval time)
{
    return (uint64_t)time.tv_sec * NS_PER_S + (uint64_t)time.tv_usec * NS_PER_US;
}

static inline struct timespec timespec_from_ns(uint64_t ns)
{
    return (struct timespec){(time_t)(ns / NS_PER_S), (long)(ns % NS_PER_S)};
}

// 0 if it cannot be read.
static inline uint64_t sys_clock_ns(clockid_t clock)
{
    struct timespec time = {0};
    SYS(clock_gettime, clock, &time);
    return timespec_to_ns(time);
}

// Not private futexes, so they work across processes.
static inline void sys_futex_wait(const uint32_t *word, uint32_t expected, uint64_t timeout_ns)
{
    struct timespec timeout = timespec_from_ns(timeout_ns);
    SYS(futex, word, FUTEX_WAIT, expected, &timeout);
}

static inline void sys_futex_wake(const uint32_t *word)
{
    SYS(futex, word, FUTEX_WAKE, INT32_MAX);
}
