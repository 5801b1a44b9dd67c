#include "agent/sampling/sampler.h"

#include <fcntl.h>
#include <linux/perf_event.h>

#include "agent/notifiers.h"
#include "agent/patching/patch.h"
#include "agent/sampling/signals.h"
#include "agent/sampling/stack.h"
#include "agent/state.h"
#include "arch/agent/signal_frame.h"
#include "bare/hash.h"
#include "bare/page.h"
#include "wire/sources/page_fault.h"

// A thread that runs for this many periods without a sample is taken to avoid the kernel's ticks.
// That happens by chance about once in 100,000 times.
#define MOST_MISSED_PERIODS 12

// Far more CPU time than a thread uses between being armed by an attach and going back to sleep.
#define LATE_SAMPLE_NS (4 * NS_PER_MS)

// A deep stack is walked in less. A sample that takes longer was preempted, which is not its cost.
#define LONGEST_SAMPLES_PER_MS 2

// A Go program that sets its handler without libc would replace ours, and die of the first sample.
static bool awaits_handler_of_go;

static const char timer_mark; // its address tells our timers from the program's

bool sampler_sent(const siginfo_t *info)
{
    if (info->si_code == SI_TIMER)
        return info->si_value.sival_ptr == &timer_mark;
    return info->si_code == POLL_IN && info->si_fd + 1 == this_thread_session->perf_fd;
}

static bool arm_perf(struct thread *thread)
{
    long fd = counter_open(&agent.options.trigger, agent.options.trigger_period);
    if (fd < 0)
        return false;
    struct f_owner_ex owner = {.type = F_OWNER_TID, .pid = thread->tid};
    thread->session->perf_fd = (int)fd + 1;
    if (SYS(fcntl, fd, F_SETOWN_EX, &owner) == 0 &&
        SYS(fcntl, fd, F_SETSIG, agent.options.sample_signal) == 0 &&
        SYS(fcntl, fd, F_SETFL, O_ASYNC) == 0)
        thread->session->perf_page =
            sys_pointer_or_null(SYS(mmap, 0, page_size_bytes(), PROT_READ, MAP_SHARED, fd));
    SYS(close, fd);
    return thread->session->perf_page;
}

static bool arm_timer(struct thread *thread)
{
    struct sigevent event = {
        .sigev_value.sival_ptr = (void *)&timer_mark,
        .sigev_signo = (int)agent.options.sample_signal,
        .sigev_notify = SIGEV_THREAD_ID,
        ._sigev_un._tid = thread->tid,
    };
    int timer = 0;
    if (SYS(timer_create, CLOCK_THREAD_CPUTIME_ID, &event, &timer) < 0)
        return false;
    thread->session->timer = timer + 1;

    uint64_t period_ns = agent.options.sample_period_ns;
    uint64_t phase_ns =
        hash_word(ticks_now()) % (excess(period_ns, agent.options.kernel_tick_ns) + 1);
    uint64_t first_ns =
        thread->sample_is_early ? NS_PER_US + phase_ns : MAX(period_ns, LATE_SAMPLE_NS);
    struct itimerspec times = {.it_interval = timespec_from_ns(period_ns),
                               .it_value = timespec_from_ns(first_ns)};
    return SYS(timer_settime, timer, 0, &times) == 0;
}

void sampler_arm(struct thread *thread, enum first_sample first)
{
    if (!agent.options.sample_period_ns || !signals_claimed() || thread->signals.held ||
        !session_alive() || (awaits_handler_of_go && !signals_program_has_handler()) ||
        !SYS_REQUIRE(rt_sigreturn))
        return;
    thread->sampled_cpu_ns = sys_clock_ns(CLOCK_THREAD_CPUTIME_ID);
    thread->sample_is_early = first == FIRST_SAMPLE_EARLY;
    // A perf event cannot begin with a longer period, so a timer goes before it.
    thread->session->awaits_perf = agent.options.use_perf && first == FIRST_SAMPLE_LATE;
    if (agent.options.use_perf && !thread->session->awaits_perf) {
        if (arm_perf(thread))
            return;
        session_count(FAILURE_PERF_FALLBACK);
    }
    if (SYS_REQUIRE(timer_create, CLOCK_THREAD_CPUTIME_ID) && SYS_REQUIRE(timer_settime) &&
        SYS_REQUIRE(timer_delete) && !arm_timer(thread))
        session_count(FAILURE_THREAD_UNSAMPLED);
}

void sampler_note_handler(void)
{
    struct thread *thread = EXCHANGE(awaits_handler_of_go, false) ? thread_recorded() : NULL;
    if (thread && !thread->session->timer && !thread->session->perf_page)
        sampler_arm(thread, FIRST_SAMPLE_EARLY);
}

void sampler_disarm(struct thread *thread)
{
    int timer = EXCHANGE(thread->session->timer, 0);
    void *perf_page = EXCHANGE(thread->session->perf_page, NULL);
    if (timer)
        SYS(timer_delete, timer - 1);
    if (perf_page)
        sys_unmap(perf_page, page_size_bytes());
}

void sampler_cancel_pending(void)
{
    if (!this_thread || !signals_claimed())
        return;
    sampler_disarm(this_thread);
    uint64_t ours = UINT64_C(1) << (agent.options.sample_signal - 1);
    siginfo_t info = {0};
    long pid = SYS(getpid), tid = SYS(gettid);
    if (SYS(rt_sigtimedwait, &ours, &info, &(struct timespec){0}, sizeof ours) > 0 &&
        !sampler_sent(&info))
        SYS(rt_tgsigqueueinfo, pid, tid, info.si_signo, &info);
}

static void replace_timer(struct thread *thread, uint64_t cpu_ns)
{
    bool was_asked_for = EXCHANGE(thread->session->awaits_perf, false);
    thread->session->perf_fd = -1; // one try is enough
    if (arm_perf(thread)) {
        SYS(timer_delete, EXCHANGE(thread->session->timer, 0) - 1);
        thread->sampled_cpu_ns = cpu_ns;
    } else if (was_asked_for) {
        session_count(FAILURE_PERF_FALLBACK);
    }
}

void sampler_check_timer(struct thread *thread, uint64_t cpu_ns)
{
    struct thread_session *thread_session = thread->session;
    uint64_t period_ns = MAX(agent.options.sample_period_ns, agent.options.kernel_tick_ns);
    if (UNLIKELY(cpu_ns >= thread->sampled_cpu_ns + MOST_MISSED_PERIODS * period_ns) &&
        thread_session->timer && !thread_session->perf_fd && agent.options.trigger_period)
        replace_timer(thread, cpu_ns);
}

void sampler_stop(bool for_all_threads)
{
    sampler_disarm(this_thread);
    if (!for_all_threads && LOAD(agent.session->threads_alive) > 1 &&
        !signals_program_has_handler())
        return;
    for (struct thread *thread = thread_made_last(); thread; thread = thread->made_before)
        sampler_disarm(thread);
    signals_release();
}

// Where a sandbox forbids the CPU clock, it is estimated from the timer's periods.
static uint64_t cpu_clock_ns(const struct thread *thread)
{
    uint64_t ns = sys_clock_ns(CLOCK_THREAD_CPUTIME_ID);
    return ns ? ns
              : thread->sampled_cpu_ns +
                    (1 + thread->sample_overruns) * agent.options.sample_period_ns;
}

void sampler_count_cost(uint64_t start_ticks)
{
    FETCH_ADD(arena_header(&agent.session->arena)->sampling_ticks,
              MIN(ticks_now() - start_ticks, agent.options.ticks_per_ms / LONGEST_SAMPLES_PER_MS));
}

THREAD_FIELD(uint64_t, unsampled_until_ticks);

// A walk that takes longer than the period would be followed by the next one at once, for ever.
static void rest_if_slow(struct thread *thread, uint64_t start_ticks)
{
    uint64_t end_ticks = ticks_now(),
             period_ticks = agent.options.sample_period_ns * agent.options.ticks_per_ms / NS_PER_MS;
    if (end_ticks - start_ticks > period_ticks / 2)
        *unsampled_until_ticks(thread) = end_ticks + period_ticks / 4;
}

static void take_sample(void *context)
{
    struct thread *thread = this_thread;
    patch_apply_commands();
    if (!session_alive()) {
        sampler_disarm(thread);
        NOTIFY(thread_release, thread);
        return;
    }
    uint64_t cpu_ns = cpu_clock_ns(thread), period_ns = agent.options.sample_period_ns;
    struct stack_event event = {.thread = thread,
                                .kind = RECORD_SAMPLE,
                                .ticks = ticks_now(),
                                .weight_ns = cpu_ns - thread->sampled_cpu_ns};
    thread->sampled_cpu_ns = cpu_ns;
    bool is_early = thread->sample_is_early;
    thread->sample_is_early = false;
    if (!thread_is_recording(thread) || event.ticks < *unsampled_until_ticks(thread)) {
        NOTIFY(after_sample, thread, false);
        return;
    }

    struct registers registers;
    registers_from_signal(&registers, context);
    if (HAS_NOTIFIER(take_sample)) {
        event.registers = &registers;
        NOTIFY(take_sample, &event);
        return;
    }
    if (!thread->session->perf_page && is_early) {
        // A thread's first sample comes before a whole period has passed, but counts as one. On
        // average that makes up for the CPU time after its last sample, which none covers.
        event.weight_ns = MAX(event.weight_ns, MAX(period_ns, agent.options.kernel_tick_ns));
    } else if (thread->session->perf_page && !*agent.options.trigger.name &&
               event.weight_ns > period_ns * 7 / 4) {
        // The perf event excludes the kernel, so periods that gave no signal ended there. They
        // become system time with no stack. 7/4 leaves room for a signal that is only late.
        event.weight_ns -= period_ns;
        stack_record(&event);
        event.weight_ns = period_ns;
    }
    event.registers = &registers;
    struct walked_stack stack = stack_walk(&event);
    if (!thread->session->perf_page && signal_follows_page_fault(context, memory_read_safely))
        stack.flags |= SAMPLE_IN_FAULT;
    stack_append(&event, stack);
    NOTIFY(after_sample, thread, true);
    sampler_count_cost(event.ticks);
    rest_if_slow(thread, event.ticks);
}

static void take_signal(void *context)
{
    struct thread *thread = this_thread;
    // That timer's sample is no event of a counter that was chosen.
    if (!thread->session->awaits_perf || !*agent.options.trigger.name)
        take_sample(context);
    if (thread->session->awaits_perf && thread->session->timer)
        replace_timer(thread, cpu_clock_ns(thread));
}

// This may run on a nearly full stack of the program's, so it switches to the private one at once.
// Samples go only to the thread that asked for them, never to a child on its TLS.
static bool on_signal(siginfo_t *info, void *context)
{
    if (!sampler_sent(info))
        return false;
    if (this_thread_session->thread || this_thread_session->tls_sharers.count) {
        this_thread->sample_overruns = info->si_code == SI_TIMER ? (uint32_t)info->si_overrun : 0;
        seccomp_enter();
        stack_switch(this_thread, take_signal, context);
        seccomp_leave();
    }
    return true;
}

// Go preempts its threads by SIGURG, and sends no second one before the first has arrived. One that
// met a pending sample would be lost for good. Nothing uses SIGSTKFLT, it does not queue, and its
// lower number puts a sample before a preemption that falls due with it.
static void avoid_signal_of_go(void)
{
    for (const struct module *module = modules_first; module; module = module->next)
        if (module->identity.flags & MODULE_GO && agent.options.sample_signal == SIGURG &&
            !signals_claimed()) {
            agent.options.sample_signal = SIGSTKFLT;
            awaits_handler_of_go |= (module->identity.flags & MODULE_MAIN) != 0;
        }
}

void sampler_install(void)
{
    avoid_signal_of_go();
    if (agent.options.sample_period_ns)
        signals_claim((int)agent.options.sample_signal, on_signal);
    signals_watch_faults();
}
