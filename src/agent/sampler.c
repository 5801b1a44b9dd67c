#include "agent/sampler.h"

#include <fcntl.h>
#include <linux/perf_event.h>

#include "agent/delays.h"
#include "agent/meters.h"
#include "agent/patch.h"
#include "agent/signals.h"
#include "agent/stack.h"
#include "bare/hash.h"

static const char timer_mark; // its address tells our timers from the program's

bool sampler_sent(const siginfo_t *info)
{
    if (info->si_code == SI_TIMER)
        return info->si_value.sival_ptr == &timer_mark;
    return agent.options.use_perf && info->si_code == POLL_IN && info->si_fd == this_lanes->perf_fd;
}

static bool arm_perf(struct thread *thread)
{
    long fd = counter_open(&agent.options.trigger, agent.options.trigger_period);
    if (fd < 0)
        return false;
    struct f_owner_ex owner = {F_OWNER_TID, thread->tid};
    thread->lanes->perf_fd = (int)fd;
    if (SYS(fcntl, fd, F_SETOWN_EX, &owner) == 0 &&
        SYS(fcntl, fd, F_SETSIG, agent.options.sample_signal) == 0 &&
        SYS(fcntl, fd, F_SETFL, O_ASYNC) == 0)
        thread->lanes->perf_page =
            sys_pointer_or_null(SYS(mmap, 0, CPU_PAGE_BYTES, PROT_READ, MAP_SHARED, fd));
    SYS(close, fd);
    return thread->lanes->perf_page;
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
    thread->lanes->timer = timer + 1;

    uint64_t period_ns = agent.options.sample_period_ns;
    uint64_t phase_ns =
        hash_word(ticks_now()) % (excess(period_ns, agent.options.kernel_tick_ns) + 1);
    uint64_t first_ns = thread->sample_is_early ? NS_PER_US + phase_ns : period_ns;
    struct itimerspec times = {timespec_from_ns(period_ns), timespec_from_ns(first_ns)};
    return SYS(timer_settime, timer, 0, &times) == 0;
}

void sampler_arm(struct thread *thread, enum first_sample first)
{
    if (!agent.options.sample_period_ns || !signals_claimed() || thread->signals.held ||
        !session_alive())
        return;
    thread->sampled_cpu_ns = sys_clock_ns(CLOCK_THREAD_CPUTIME_ID);
    thread->sample_is_early = first == FIRST_SAMPLE_EARLY;
    if (agent.options.use_perf) {
        if (arm_perf(thread))
            return;
        session_count(FAILURE_PERF_FALLBACK);
    }
    if (!arm_timer(thread))
        session_count(FAILURE_THREAD_UNSAMPLED);
}

void sampler_disarm(struct thread *thread)
{
    struct lanes *lanes = thread->lanes;
    if (lanes->timer)
        SYS(timer_delete, lanes->timer - 1);
    if (lanes->perf_page)
        sys_unmap(lanes->perf_page, CPU_PAGE_BYTES);
    lanes->timer = 0;
    lanes->perf_page = NULL;
}

static void take_sample(void *context)
{
    struct thread *thread = this_lanes->thread;
    patch_follow_orders();
    if (!session_alive()) {
        sampler_disarm(thread);
        return;
    }
    uint64_t cpu_ns = sys_clock_ns(CLOCK_THREAD_CPUTIME_ID),
             period_ns = agent.options.sample_period_ns;
    struct stack_event event = {.thread = thread,
                                .kind = RECORD_SAMPLE,
                                .ticks = ticks_now(),
                                .weight_ns = cpu_ns - thread->sampled_cpu_ns};
    thread->sampled_cpu_ns = cpu_ns;
    bool is_early = thread->sample_is_early;
    thread->sample_is_early = false;
    if (!thread_is_recording(thread)) {
        if (agent.options.meters_regions)
            meters_charge_sample(thread, false);
        return;
    }

    struct registers registers;
    registers_from_signal(&registers, context);
    if (agent.causal) {
        event.registers = &registers;
        delays_take_sample(&event);
        return;
    }
    if (!thread->lanes->perf_page && is_early) {
        // The first comes early, and makes up for the time after the last.
        event.weight_ns = MAX(event.weight_ns, MAX(period_ns, agent.options.kernel_tick_ns));
    } else if (thread->lanes->perf_page && !*agent.options.trigger.name &&
               event.weight_ns > period_ns * 7 / 4) {
        // The periods that gave no signal ended in the kernel.
        event.weight_ns -= period_ns;
        stack_record(&event);
        event.weight_ns = period_ns;
    }
    event.registers = &registers;
    stack_record(&event);
    if (agent.options.meters_regions)
        meters_charge_sample(thread, true);
    FETCH_ADD(arena_header(&agent.session->arena)->sampling_ticks, ticks_now() - event.ticks);
}

// This may run on a stack of the program's with little to spare, so it leaves at once.
static void on_signal(UNUSED int number, siginfo_t *info, void *context)
{
    if (!sampler_sent(info))
        signals_forward(info, context);
    else if (this_lanes->thread)
        stack_switch(this_lanes->thread, take_sample, context);
}

void sampler_install(void)
{
    if (agent.options.sample_period_ns)
        signals_claim((int)agent.options.sample_signal, on_signal);
}
