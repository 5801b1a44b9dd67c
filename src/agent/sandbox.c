#include "agent/sandbox.h"

#include <linux/seccomp.h>

#include "agent/faults.h"
#include "agent/sampling/sampler.h"
#include "agent/sampling/signals.h"
#include "agent/threads/lifecycle.h"

// Address space to reserve while mapping is still allowed. Its pages cost nothing until used.
#define SPARE_ARENA_BYTES (64 * MIB)
// The wait for threads inside a system call of ours needs a limit: their count never falls to zero
// after a fork, or after a longjmp out of a signal handler.
#define OTHER_THREADS_TIMEOUT_NS (250 * NS_PER_MS)

struct restriction {
    seccomp_set filters;
    bool is_for_all_threads;
};

static seccomp_set remember_filter(const struct sock_fprog *filter)
{
    // Libraries pass a null pointer to ask what the kernel supports.
    if (!memory_may_be_read(filter, sizeof *filter) || !filter->len || filter->len > BPF_MAXINSNS ||
        !memory_may_be_read(filter->filter, filter->len * sizeof *filter->filter))
        return 0;
    return seccomp_remember(filter->filter, filter->len);
}

static struct restriction restriction_asked(long number, const long *words)
{
    const struct restriction strict = {.filters = SECCOMP_SET_NO_CALLS | SECCOMP_SET_NO_CYCLES};
    const struct sock_fprog *filter = (const struct sock_fprog *)words[2];
    unsigned operation = (unsigned)words[0], flags = (unsigned)words[1];
    if (number == SYS_seccomp && operation == SECCOMP_SET_MODE_STRICT && !flags && !filter)
        return strict;
    if (number == SYS_seccomp && operation == SECCOMP_SET_MODE_FILTER)
        return (struct restriction){.filters = remember_filter(filter),
                                    .is_for_all_threads = flags & SECCOMP_FILTER_FLAG_TSYNC};
    if (number == SYS_prctl && operation == PR_SET_SECCOMP && flags == SECCOMP_MODE_STRICT)
        return strict;
    if (number == SYS_prctl && operation == PR_SET_SECCOMP && flags == SECCOMP_MODE_FILTER)
        return (struct restriction){.filters = remember_filter(filter)};
    if (number == SYS_prctl && operation == PR_SET_TSC && flags == PR_TSC_SIGSEGV)
        return (struct restriction){.filters = SECCOMP_SET_NO_CYCLES};
    // The program catches its own system calls, and may do so at any moment.
    if (number == SYS_prctl && operation == SET_SYSCALL_DISPATCH && flags)
        return (struct restriction){.filters = SECCOMP_SET_NO_CALLS};
    return (struct restriction){0};
}

static void wait_for_other_threads(void)
{
    unsigned progress = 0;
    for (uint64_t start_ns = monotonic_ns(); !seccomp_others_have_left(&progress) &&
                                             monotonic_ns() - start_ns < OTHER_THREADS_TIMEOUT_NS;)
        SYS(sched_yield);
}

// Shuts down what the coming filters will forbid, while the calls for that are still allowed.
static void prepare_for(struct restriction coming, seccomp_set before)
{
    seccomp_set_thread(before | coming.filters);
    bool loses_clock = !clock_is_allowed(), loses_signal = loses_clock || !signals_can_be_shared(),
         loses_faults = loses_clock || !faults_can_be_watched(),
         loses_arena = !SYS_IS_ALLOWED(mremap, 0, 0, 0, MREMAP_MAYMOVE),
         loses_memory = !SYS_IS_ALLOWED(madvise, 0, 0, MADV_WIPEONFORK) ||
                        !SYS_IS_ALLOWED(mmap, 0, CPU_MIN_PAGE_BYTES, PROT_READ | PROT_WRITE,
                                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1);
    seccomp_set_thread(before);
    if (!thread_current() || in_vfork_child())
        return;
    if (loses_faults)
        faults_unwatch();
    if (loses_signal)
        sampler_stop(coming.is_for_all_threads);
    if (loses_clock) {
        thread_abandon();
        return;
    }
    if (loses_arena)
        arena_map_ahead(&agent.session->arena, SPARE_ARENA_BYTES);
    if (loses_memory)
        memory_reserve();
}

long sandbox_call(long number, word_function *original, const long words[6], size_t first)
{
    struct restriction coming = restriction_asked(number, words + first);
    seccomp_set before = seccomp_of_thread(), common = 0;
    if (coming.filters) {
        prepare_for(coming, before);
        if (coming.is_for_all_threads) {
            common = seccomp_set_process(before | coming.filters);
            wait_for_other_threads();
        }
        seccomp_set_thread(before | coming.filters);
    }
    long result = original(words[0], words[1], words[2], words[3], words[4], words[5]);
    if ((int)result == -1 && coming.filters) {
        if (coming.is_for_all_threads)
            seccomp_set_process(common);
        seccomp_set_thread(before);
        thread_resume();
    }
    return result;
}

HOOK(long, prctl, WORDS, IN_LIBC)
{
    if (sandbox_may_begin(SYS_prctl, a))
        return sandbox_call(SYS_prctl, hook_prctl.original, (const long[]){a, b, c, d, e, f}, 0);
    return ((word_function *)hook_prctl.original)(a, b, c, d, e, f);
}
