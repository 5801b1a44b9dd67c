#include "agent/faults.h"

#include "agent/sampling/signal_stack.h"
#include "agent/sampling/signals.h"
#include "agent/sampling/stack.h"
#include "wire/fault.h"

// Virtual machines fault all the time, and go on. After a few, handled faults are thinned out.
#define FREE_HANDLED_FAULTS 16
#define HANDLED_FAULT_PERIOD_MS 100

// SIGTRAP belongs to debuggers, and SIGSYS to sandboxes, under which it could not be sent again.
#define WATCHED_SIGNALS                                                                   \
    (signal_bit(SIGILL) | signal_bit(SIGABRT) | signal_bit(SIGBUS) | signal_bit(SIGFPE) | \
     signal_bit(SIGSEGV))

// What our actions hide of the program's.
static struct {
    void *handler;
    int flags;
    uint64_t mask;
} programs[SIGSEGV + 1];

static __typeof__(sigaction) *real_sigaction; // NULL while nothing is watched
static uint64_t handled_faults, last_handled_ticks;

struct fault_event {
    const siginfo_t *info; // NULL for an exit
    void *context;
    bool is_handled;
};

static void send_fault(const struct fault_event *event, struct walked_stack stack)
{
    size_t frame_bytes = stack.count * sizeof *stack.addresses;
    struct pending_request pending =
        request_begin(REQUEST_FAULT, sizeof(struct wire_fault) + frame_bytes);
    if (!pending.request)
        return;
    const siginfo_t *info = event->info;
    struct wire_fault fault = {.tid = this_thread ? this_thread->tid : 0,
                               .is_handled = event->is_handled,
                               .stack_flags = stack.flags};
    if (info) {
        fault.signal = info->si_signo;
        fault.code = info->si_code;
        fault.sender_pid = info->si_code > 0 || info->si_pid == SYS(getpid) ? 0 : info->si_pid;
        fault.address = info->si_code > 0 ? (uintptr_t)info->si_addr : 0;
    }
    memcpy(pending.request->text, &fault, sizeof fault);
    if (stack.count)
        memcpy(pending.request->text + sizeof fault, stack.addresses, frame_bytes);
    pending.request->text_size = (uint32_t)(sizeof fault + frame_bytes);
    request_send(&pending, false);
}

static void send_with_stack(void *argument)
{
    const struct fault_event *event = argument;
    struct registers registers;
    if (event->context)
        registers_from_signal(&registers, event->context);
    else
        registers_from_here(&registers);
    send_fault(event,
               stack_walk(&(struct stack_event){.thread = this_thread, .registers = &registers}));
}

static NOINLINE void report(const siginfo_t *info, void *context, bool is_handled)
{
    if (!session_alive() || in_vfork_child())
        return;
    struct fault_event event = {.info = info, .context = context, .is_handled = is_handled};
    uint64_t mask = signals_block_all();
    if (thread_recorded() && !this_thread->is_on_private_stack)
        stack_switch(this_thread, send_with_stack, &event);
    else
        send_fault(&event, (struct walked_stack){.flags = STACK_CUT});
    signals_restore(mask);
}

void faults_report_exit(int status)
{
    if (!session_alive() || in_vfork_child())
        return;
    arena_header(&agent.session->arena)->exit_status = EXIT_STATUS_KNOWN | (uint8_t)status;
    if ((uint8_t)status)
        report(NULL, NULL, false);
}

void faults_report_child(int pid, int wait_status)
{
    struct pending_request pending = request_begin(REQUEST_CHILD_ENDED, 0);
    if (!pending.request)
        return;
    pending.request->pid = pid;
    pending.request->outcome = (uint32_t)wait_status;
    request_send(&pending, false);
}

// A fault happens again when the handler returns. The kernel then logs it, as it would have.
static bool repeats_by_itself(const siginfo_t *info)
{
    return info->si_code > 0 && info->si_code != SI_KERNEL &&
           !(info->si_signo == SIGBUS && info->si_code == BUS_MCEERR_AO);
}

// The action is not reset on entry: all threads of a team often fault at once, and the second
// would end the process before the first has reported.
static void on_default(int number, siginfo_t *info, void *context)
{
    report(info, context, false);
    struct {
        void *handler;
        uint64_t flags, restorer, mask;
    } by_default = {.handler = SIG_DFL};
    // The kernel ends a process that faults while the signal is blocked.
    if (SYS(rt_sigaction, number, &by_default, 0, sizeof by_default.mask) < 0)
        ((ucontext_t *)context)->uc_sigmask.__val[0] |= signal_bit(number);
    long pid = SYS(getpid), tid = SYS(gettid);
    if (!repeats_by_itself(info))
        SYS(rt_tgsigqueueinfo, pid, tid, number, info);
}

static bool is_due(void)
{
    if (!session_alive())
        return false;
    uint64_t ticks = ticks_now();
    if (FETCH_ADD(handled_faults, 1) >= FREE_HANDLED_FAULTS &&
        ticks - LOAD(last_handled_ticks) < HANDLED_FAULT_PERIOD_MS * agent.options.ticks_per_ms)
        return false;
    STORE(last_handled_ticks, ticks);
    return true;
}

static void on_handled(int number, siginfo_t *info, void *context)
{
    if (is_due())
        report(info, context, true);
    // A tail call: the program's backtraces show no frame of ours.
    ((void (*)(int, siginfo_t *, void *))LOAD(programs[number].handler))(number, info, context);
}

void *faults_default_handler(int number)
{
    return real_sigaction && WATCHED_SIGNALS & signal_bit(number) &&
                   LOAD(programs[number].handler) == SIG_DFL
               ? on_default
               : NULL;
}

static struct sigaction *our_action(struct sigaction *ours, const struct sigaction *action)
{
    *ours = *action;
    ours->sa_flags |= SA_SIGINFO;
    ours->sa_sigaction = on_handled;
    if (action->sa_handler == SIG_DFL) {
        // Only while the sampler has its signal do threads have an alternate stack of ours.
        ours->sa_flags = SA_SIGINFO | (signals_claimed() ? SA_ONSTACK : 0);
        ours->sa_mask.__val[0] = UINT64_MAX;
        ours->sa_sigaction = on_default;
    }
    return ours;
}

int faults_sigaction(__typeof__(sigaction) *original, int number, const struct sigaction *action,
                     struct sigaction *old)
{
    if (!(WATCHED_SIGNALS & signal_bit(number)))
        return signal_stack_sigaction(original, number, action, old);
    __typeof__(*programs) before = programs[number];
    struct sigaction ours;
    // A child of vfork has actions of its own, but not memory. Ours may come back from a program
    // that has read it by a raw call.
    if (action && real_sigaction && !in_vfork_child() && action->sa_handler != SIG_IGN &&
        action->sa_sigaction != signal_entry && action->sa_sigaction != on_handled &&
        action->sa_sigaction != on_default) {
        programs[number].flags = action->sa_flags;
        programs[number].mask = action->sa_mask.__val[0];
        STORE(programs[number].handler, (void *)action->sa_handler);
        action = our_action(&ours, action);
    }
    int result = signal_stack_sigaction(original, number, action, old);
    if (result != 0 || !old || (old->sa_sigaction != on_default && old->sa_sigaction != on_handled))
        return result;
    if (old->sa_sigaction == on_default)
        old->sa_mask.__val[0] = before.mask;
    old->sa_flags = old->sa_sigaction == on_default
                        ? before.flags
                        : (old->sa_flags & ~SA_SIGINFO) | (before.flags & SA_SIGINFO);
    old->sa_handler = before.handler;
    return 0;
}

// Sets each action anew, which wraps it or unwraps it.
static void set_actions_again(__typeof__(sigaction) *original)
{
    for (int number = 1; number < (int)COUNT_OF(programs); number++) {
        struct sigaction action;
        if (WATCHED_SIGNALS & signal_bit(number) && number != (int)agent.options.sample_signal &&
            faults_sigaction(original, number, NULL, &action) == 0)
            faults_sigaction(original, number, &action, NULL);
    }
}

bool faults_can_be_watched(void)
{
    int pid = agent.session->pid;
    return SYS_IS_ALLOWED(rt_sigreturn) && SYS_IS_ALLOWED(getpid) && SYS_IS_ALLOWED(gettid) &&
           SYS_IS_ALLOWED(rt_sigaction, SIGSEGV, &pid, &pid, sizeof(uint64_t)) &&
           SYS_IS_ALLOWED(rt_tgsigqueueinfo, pid, pid, SIGABRT, &pid);
}

void faults_watch(__typeof__(sigaction) *original)
{
    if (real_sigaction || !original || !faults_can_be_watched())
        return;
    real_sigaction = original;
    set_actions_again(original);
}

void faults_unwatch(void)
{
    __typeof__(sigaction) *original = EXCHANGE(real_sigaction, NULL);
    if (original)
        set_actions_again(original);
}
