#include "agent/threads/lifecycle.h"

#include <errno.h>
#include <pthread.h>
#include <sys/prctl.h>
#include <sys/resource.h>

#include "agent/events/lane.h"
#include "agent/notifiers.h"
#include "agent/patching/modules.h"
#include "agent/sampling/sampler.h"
#include "agent/sampling/signals.h"

// The main thread's stack may have no limit. Other mappings are taken to be at least this far off.
#define MAX_MAIN_STACK_BYTES (1024 * MIB)

static THREAD_LOCAL bool is_unrecorded;

static void exited_push(struct thread *thread)
{
    struct thread *top = LOAD(agent.session->exited_threads);
    do
        thread->next = top;
    while (!COMPARE_SWAP(agent.session->exited_threads, top, thread));
}

static void reap_dead_threads(void)
{
    struct thread *next;
    for (struct thread *thread = EXCHANGE(agent.session->exited_threads, NULL); thread;
         thread = next) {
        next = thread->next;
        if (SYS(tgkill, agent.session->pid, thread->tid, 0) != -ESRCH) {
            exited_push(thread);
            continue;
        }
        sampler_disarm(thread);
        NOTIFY(thread_release, thread);
        for (int i = 0; i < LANES; i++)
            lane_close(&thread->session->lane[i]);
        if (thread->exec_memory)
            sys_unmap(thread->exec_memory, thread->exec_bytes);
        FETCH_ADD(agent.session->threads_alive, -1u);
        thread_put_spare(thread);
    }
}

// Without these calls a thread has no id, or its state could never be used again.
static bool sandbox_allows_new_threads(void)
{
    return SYS_REQUIRE(gettid) && SYS_REQUIRE(tgkill, agent.session->pid, agent.session->pid);
}

static struct thread *thread_allocate(void)
{
    if (!sandbox_allows_new_threads())
        return NULL;
    reap_dead_threads();
    struct thread *thread = thread_take_spare();
    if (!thread)
        session_count(FAILURE_THREAD_UNTRACKED);
    return thread;
}

static void find_stack_bounds(struct thread *thread)
{
    uintptr_t high = 0, size = 0;
    struct rlimit limit = {0};
    if (thread->stack_bytes) {
        // glibc puts the thread's control block in the top page of the stack that it was given.
        high = cpu_thread_pointer();
        size = excess(thread->stack_bytes, CPU_MIN_PAGE_BYTES);
    } else if (SYS(prlimit64, 0, RLIMIT_STACK, 0, &limit) == 0) {
        high = agent.initial_sp;
        size = MIN(limit.rlim_cur, MAX_MAIN_STACK_BYTES);
    }
    uintptr_t sp = cpu_stack_pointer();
    if (sp < high && high - sp < size) {
        thread->stack_low = high - size;
        thread->stack_high = high;
    }
}

// Runs on the thread itself, with all signals blocked. `mask` is the one that it will get back.
static void thread_begin(struct thread *thread, uint64_t *mask, enum first_sample first)
{
    struct session *session = agent.session;
    struct thread_session *thread_session = thread->session;
    if (!thread_session->wait_state) {
        thread_session->wait_state_ref =
            arena_carve(&session->arena, sizeof *thread_session->wait_state);
        thread_session->wait_state = arena_at(&session->arena, thread_session->wait_state_ref,
                                              sizeof *thread_session->wait_state);
    }
    bool is_new = thread != this_thread;
    this_thread = thread;
    this_thread_session = thread_session;
    if (is_new) {
        find_stack_bounds(thread);
        signals_adopt_thread(thread, mask);
    }
    if (!thread_session->wait_state) {
        session_count(FAILURE_THREAD_UNTRACKED);
        return;
    }

    thread->tid = (int)SYS(gettid);
    thread->serial = FETCH_ADD(session->thread_serials, 1) + 1;
    session->has_threads |= thread->serial > 1;
    thread->has_exited = false;
    FETCH_ADD(session->threads_alive, 1);
    *thread_session->wait_state = (struct wait_state){.thread_serial = thread->serial};
    thread->labels.count = 0;
    thread_session->thread = thread;

    struct record_thread details = {.stack_low = thread->stack_low,
                                    .stack_high = thread->stack_high,
                                    .labels = (uintptr_t)&thread->labels};
    record_emit(thread, RECORD_THREAD_START, thread_session->wait_state_ref, &details,
                sizeof details);
    if (thread->stopped)
        record_emit(thread, RECORD_SWITCH, 0, NULL, 0);
    if (agent.stopped && thread->serial == 1)
        record_emit(thread, RECORD_SWITCH, SWITCH_PROCESS, NULL, 0);
    NOTIFY(thread_start, thread);
    sampler_arm(thread, first);
}

struct thread *thread_adopt(void)
{
    if (is_unrecorded)
        return NULL;
    if (this_thread_session->tls_sharers.count)
        return shared_tls_owner();
    if ((agent.session->pid && !session_alive()) || !clock_is_allowed())
        return NULL;
    uint64_t mask = signals_block_all();
    if (!agent.session->pid && session_join(HANDSHAKE_FORK, NULL))
        modules_announce_inherited();
    if (session_alive() && !in_vfork_child() && !this_thread_session->thread) {
        struct thread *thread = this_thread ? this_thread : thread_allocate();
        if (thread)
            thread_begin(thread, &mask, FIRST_SAMPLE_EARLY);
    }
    signals_restore(mask);
    return this_thread_session->thread;
}

uint64_t thread_adopt_running(uint64_t mask, uintptr_t stack_low, uintptr_t stack_high)
{
    if (is_unrecorded)
        return mask;
    struct thread *thread = this_thread ? this_thread : thread_allocate();
    if (!thread)
        return mask;
    if (this_thread) {
        sampler_disarm(thread);
        *thread->session = (struct thread_session){0};
        signals_adopt_thread(thread, &mask);
    }
    if (!thread->stack_high) {
        thread->stack_low = stack_low;
        thread->stack_high = stack_high;
    }
    thread_begin(thread, &mask, FIRST_SAMPLE_LATE);
    if (this_thread_session->thread) {
        thread_report_usage(thread, USAGE_THREAD_BEFORE);
        if (thread->serial == 1)
            thread_report_usage(thread, USAGE_PROCESS_BEFORE);
    }
    return mask;
}

void thread_abandon(void)
{
    session_count(FAILURE_THREAD_WITHOUT_CLOCK);
    agent.ticks_are_cycles = false;
    this_thread_session = &no_thread_session;
}

void thread_resume(void)
{
    struct thread *thread = this_thread;
    if (!thread || !thread->session->thread || !clock_is_allowed())
        return;
    this_thread_session = thread->session;
    sampler_install();
    if (!this_thread_session->timer && !this_thread_session->perf_page)
        sampler_arm(thread, FIRST_SAMPLE_LATE);
}

void thread_report_usage(struct thread *thread, enum usage_scope scope)
{
    struct rusage usage = {0};
    sys_clock_ns(CLOCK_THREAD_CPUTIME_ID); // brings the kernel's accounts up to date
    bool of_process = scope == USAGE_PROCESS_END || scope == USAGE_PROCESS_BEFORE;
    // The recorder's last reading is better than zeros.
    if (SYS(getrusage, of_process ? RUSAGE_SELF : RUSAGE_THREAD, &usage) < 0)
        return;
    struct record_usage record = {
        .user_ns = timeval_to_ns(usage.ru_utime),
        .system_ns = timeval_to_ns(usage.ru_stime),
        .minor_faults = (uint64_t)usage.ru_minflt,
        .major_faults = (uint64_t)usage.ru_majflt,
        .voluntary_switches = (uint64_t)usage.ru_nvcsw,
        .involuntary_switches = (uint64_t)usage.ru_nivcsw,
        .peak_bytes = of_process ? memory_peak_bytes(&usage, &(uint64_t){0}) : 0,
    };
    if (!of_process)
        NOTIFY(thread_usage, &record);
    SYS(prctl, PR_GET_NAME, record.name);
    if (thread_is_recording(thread))
        notify_slice_boundary(thread);
    record_emit(thread, RECORD_USAGE, scope, &record, sizeof record);
}

static NOINLINE void thread_enter(struct thread *thread)
{
    seccomp_set_thread(thread->inherited_filters);
    uint64_t mask = signals_block_all();
    // A probe in libc may have adopted the thread on its way here.
    bool is_unused = this_thread;
    if (!is_unused)
        thread_begin(thread, &mask, FIRST_SAMPLE_EARLY);
    signals_restore(mask);
    NOTIFY(thread_main, thread);
    if (is_unused)
        thread_put_spare(thread);
}

static void *thread_main(void *state)
{
    struct thread *thread = state;
    void *(*start)(void *) = thread->start;
    void *argument = thread->start_argument;
    thread_enter(thread);
    return start(argument); // a tail call: the program's backtraces show no frame of ours
}

LOCATE(pthread_attr_init, IN_LIBC);
LOCATE(pthread_attr_getstacksize, IN_LIBC);

static size_t stack_bytes_for(const pthread_attr_t *attributes)
{
    pthread_attr_t defaults;
    size_t size = 0;
    if (!ORIGINAL(pthread_attr_init) || !ORIGINAL(pthread_attr_getstacksize))
        return 0;
    if (!attributes)
        ORIGINAL(pthread_attr_init)(&defaults);
    ORIGINAL(pthread_attr_getstacksize)(attributes ? attributes : &defaults, &size);
    return size;
}

HOOK(int, pthread_create,
     (pthread_t * handle, const pthread_attr_t *attributes, void *(*start)(void *), void *argument),
     IN_LIBC, .reports = &agent.options.lock_waits)
{
    struct thread *creator = thread_current();
    agent.session->has_threads = true;
    struct thread *thread = creator && session_alive() ? thread_allocate() : NULL;
    if (!thread) {
        bool blocked = signals_make_mask_real();
        int error = ORIGINAL(pthread_create)(handle, attributes, start, argument);
        signals_make_mask_virtual(blocked);
        return error;
    }
    NOTIFY(before_wake);
    thread->start = start;
    thread->start_argument = argument;
    thread->stack_bytes = stack_bytes_for(attributes);
    thread->signals.blocked = creator->signals.blocked;
    thread->inherited_filters = seccomp_of_thread();
    NOTIFY(before_thread_create, creator, thread, &hook_pthread_create);
    int error = ORIGINAL(pthread_create)(handle, attributes, thread_main, thread);
    NOTIFY(after_thread_create, creator);
    if (error)
        thread_put_spare(thread);
    return error;
}

LOCATE(pthread_detach, IN_LIBC);

static void *unrecorded_main(void *task)
{
    is_unrecorded = true;
    ((void (*)(void))task)();
    return NULL;
}

bool thread_start_unrecorded(void (*task)(void))
{
    pthread_t handle;
    return ORIGINAL(pthread_create) && ORIGINAL(pthread_detach) &&
           ORIGINAL(pthread_create)(&handle, NULL, unrecorded_main, (void *)task) == 0 &&
           ORIGINAL(pthread_detach)(handle) == 0;
}

// glibc calls this whichever way a thread ends: by returning, pthread_exit or cancellation. It
// calls it in exit() too, and then the thread goes on to run the exit handlers.
void __call_tls_dtors(void);
HOOK(void, __call_tls_dtors, (void), IN_LIBC)
{
    ORIGINAL(__call_tls_dtors)();
    struct thread *thread = thread_recorded();
    if (!thread || thread->has_exited || in_vfork_child())
        return;
    NOTIFY(before_wake);
    thread->has_exited = true;
    thread->session->wait_state->wait_since_ticks = 0;
    thread_report_usage(thread, USAGE_THREAD_END);
    exited_push(thread);
}
