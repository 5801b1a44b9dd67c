#include "agent/sampling/signals.h"

#include <pthread.h>

#include "agent/faults.h"
#include "agent/patching/hook.h"
#include "agent/sampling/sampler.h"
#include "agent/sampling/signal_stack.h"

// Signals 1 to 31. Of the real-time ones above, libc never blocks some.
#define STANDARD_SIGNALS UINT64_C(0x7fffffff)

static int our_signal;
static bool (*our_handler)(siginfo_t *, void *);
static struct sigaction program_action;

// What signal_entry calls. `entry_sp` is the stack pointer that the kernel left.
__attribute__((visibility("hidden"))) struct signal_route
signals_dispatch(int number, siginfo_t *info, ucontext_t *context, uintptr_t entry_sp);

static bool set_has_ours(const sigset_t *set)
{
    return set->__val[0] & signal_bit(our_signal);
}

static void set_put_ours(sigset_t *set, bool member)
{
    set->__val[0] =
        (set->__val[0] & ~signal_bit(our_signal)) | (member ? signal_bit(our_signal) : 0);
}

static void really_block(bool blocked)
{
    uint64_t bit = signal_bit(our_signal);
    SYS(rt_sigprocmask, blocked ? SIG_BLOCK : SIG_UNBLOCK, &bit, 0, sizeof bit);
}

static bool has_handler(const struct sigaction *action)
{
    return action->sa_handler != SIG_DFL && action->sa_handler != SIG_IGN;
}

static void install_ours(void);

HOOK(int, sigaction, (int number, const struct sigaction *action, struct sigaction *old), IN_LIBC)
{
    if (!our_signal || number != our_signal)
        return faults_sigaction(ORIGINAL(sigaction), number, action, old);
    if (in_vfork_child())
        return ORIGINAL(sigaction)(number, action, old);
    struct sigaction wanted;
    if (action)
        wanted = *action;
    uint64_t mask = signals_block_all();
    if (old)
        *old = program_action;
    if (action) {
        program_action = wanted;
        install_ours();
        sampler_note_handler();
    }
    signals_restore(mask);
    return 0;
}

static void install_ours(void)
{
    struct sigaction action = {.sa_sigaction = signal_entry, .sa_flags = SA_SIGINFO | SA_ONSTACK};
    action.sa_mask.__val[0] = UINT64_MAX;
    // Samples never interrupt a system call, so the program's choice can stand.
    if (!has_handler(&program_action) || program_action.sa_flags & SA_RESTART)
        action.sa_flags |= SA_RESTART;
    ORIGINAL(sigaction)(our_signal, &action, NULL);
}

static bool sandbox_allows_sigaction(int number)
{
    return SYS_REQUIRE(rt_sigaction, number, &program_action, &program_action, sizeof(uint64_t));
}

void signals_claim(int number, bool (*handler)(siginfo_t *, void *))
{
    if (our_signal || !ORIGINAL(sigaction) || !SYS_REQUIRE(rt_sigreturn) ||
        !sandbox_allows_sigaction(number))
        return;
    signal_stack_sigaction(ORIGINAL(sigaction), number, NULL, &program_action);
    signal_stack_share(signal_bit(number));
    our_handler = handler;
    our_signal = number;
    install_ours();
}

void signals_watch_faults(void)
{
    faults_watch(ORIGINAL(sigaction));
}

bool signals_claimed(void)
{
    return our_signal != 0;
}

bool signals_program_has_handler(void)
{
    return has_handler(&program_action);
}

bool signals_can_be_shared(void)
{
    int pid = agent.session->pid;
    return SYS_REQUIRE(rt_sigreturn) &&
           (!has_handler(&program_action) ||
            (SYS_IS_ALLOWED(rt_sigprocmask, SIG_SETMASK, &pid, 0, sizeof(uint64_t)) &&
             SYS_REQUIRE(rt_tgsigqueueinfo, pid, pid, our_signal) &&
             SYS_REQUIRE(rt_sigqueueinfo, pid, our_signal)));
}

void signals_release(void)
{
    if (!our_signal || !sandbox_allows_sigaction(our_signal))
        return;
    if (!this_thread->signals.held)
        ORIGINAL(sigaction)(our_signal, &(struct sigaction){.sa_handler = SIG_IGN}, NULL);
    signals_make_mask_real();
    signal_stack_sigaction(ORIGINAL(sigaction), EXCHANGE(our_signal, 0), &program_action, NULL);
}

void signals_adopt_thread(struct thread *thread, uint64_t *mask)
{
    signal_stack_adopt(thread);
    thread->signals.blocked |= (*mask & signal_bit(our_signal)) != 0;
    *mask &= ~signal_bit(our_signal);
    thread->signals.blocked_with = *mask & ~MASK_UNCHANGED;
}

// The program's view of the mask, for this thread or for the vfork child that runs in its place.
static bool *blocked_state(struct thread *thread)
{
    int pid = (int)SYS(getpid);
    if (!agent.session->pid || pid < 0 || pid == agent.session->pid)
        return &thread->signals.blocked;
    if (thread->signals.vfork_child_pid != pid) {
        thread->signals.vfork_child_pid = pid;
        thread->signals.vfork_child_blocked = thread->signals.blocked;
    }
    return &thread->signals.vfork_child_blocked;
}

static bool is_pending(void)
{
    uint64_t pending = 0;
    SYS(rt_sigpending, &pending, sizeof pending);
    return pending & signal_bit(our_signal);
}

void signals_release_held(struct thread *thread)
{
    if (!thread->signals.held || (thread->signals.blocked && is_pending()) || in_vfork_child())
        return;
    thread->signals.held = false;
    really_block(false);
    if (thread_recorded())
        sampler_arm(thread, FIRST_SAMPLE_EARLY);
}

static int change_mask(int (*original)(int, const sigset_t *, sigset_t *), int how,
                       const sigset_t *set, sigset_t *old)
{
    struct thread *thread = our_signal ? thread_own() : NULL;
    if (!thread)
        return original(how, set, old);
    bool *blocked = blocked_state(thread);
    bool was_blocked = *blocked;
    sigset_t real;
    if (set) {
        real = (sigset_t){{set->__val[0]}};
        // First, so that a signal which this call lets in finds the new state.
        if (how == SIG_SETMASK || (set_has_ours(set) && (how == SIG_BLOCK || how == SIG_UNBLOCK)))
            *blocked = how != SIG_UNBLOCK && set_has_ours(set);
        uint64_t *others = &thread->signals.blocked_with, changed = set->__val[0];
        *others = how == SIG_BLOCK     ? *others | changed
                  : how == SIG_UNBLOCK ? *others & ~changed
                                       : changed;
        bool stays_blocked =
            thread->signals.held || signal_stack_is_crowded(thread, cpu_stack_pointer());
        set_put_ours(&real, how == SIG_UNBLOCK ? !stays_blocked : stays_blocked);
    }
    int result = original(how, set ? &real : NULL, old);
    if (result == 0 && old)
        set_put_ours(old, was_blocked);
    signals_release_held(thread);
    return result;
}

HOOK(int, pthread_sigmask, (int how, const sigset_t *set, sigset_t *old), IN_LIBC)
{
    return change_mask(ORIGINAL(pthread_sigmask), how, set, old);
}

// From glibc 2.32 on, sigprocmask calls pthread_sigmask.
HOOK(int, sigprocmask, (int how, const sigset_t *set, sigset_t *old), IN_LIBC, .until_glibc = 32)
{
    return change_mask(ORIGINAL(sigprocmask), how, set, old);
}

static long (*generic_entry)(long, ...);

static int set_mask_generically(int how, const sigset_t *set, sigset_t *old)
{
    return (int)generic_entry(SYS_rt_sigprocmask, how, set, old, sizeof(uint64_t));
}

long signals_change_mask(long (*entry)(long, ...), int how, const void *set, void *old)
{
    generic_entry = entry;
    // Unwinders test addresses by this call, with a bad `how`.
    if (how < SIG_BLOCK || how > SIG_SETMASK || (set && !memory_may_be_read(set, sizeof(uint64_t))))
        return set_mask_generically(how, set, old);
    return change_mask(set_mask_generically, how, set, old);
}

// Queues the signal again, and really blocks it until the program unblocks it or waits for it.
static void hold(struct thread *thread, siginfo_t *info, ucontext_t *context)
{
    thread->signals.held = true;
    sampler_disarm(thread);
    set_put_ours(&context->uc_sigmask, true);
    // Only a process's first thread may queue it for the whole process with its details.
    long pid = SYS(getpid), tid = SYS(gettid);
    if (info->si_code == SI_TKILL)
        SYS(rt_tgsigqueueinfo, pid, tid, our_signal, info);
    else if (SYS(rt_sigqueueinfo, pid, our_signal, info) < 0)
        SYS(kill, pid, our_signal);
}

// For a signal other than the usual one, the default may be to end the process.
static void act_by_default(void)
{
    if (our_signal == SIGURG || our_signal == SIGWINCH || our_signal == SIGCHLD ||
        our_signal == SIGCONT)
        return;
    ORIGINAL(sigaction)(our_signal, &program_action, NULL);
    long pid = SYS(getpid), tid = SYS(gettid);
    SYS(tgkill, pid, tid, our_signal);
}

// The mask can change without passing our hooks: by a raw system call as in Go, by setcontext, or
// by the return of a handler. If the signals that were blocked along with ours no longer are, a
// whole new mask was set, and that let ours through.
static bool mask_was_replaced(const struct thread *thread, const ucontext_t *context)
{
    uint64_t unblockable = signal_bit(SIGKILL) | signal_bit(SIGSTOP) | signal_bit(our_signal);
    uint64_t others = thread->signals.blocked_with & ~unblockable & STANDARD_SIGNALS;
    return others & ~context->uc_sigmask.__val[0];
}

// Does with a signal that is not ours what would have happened without us.
static NOINLINE struct signal_route forward(siginfo_t *info, ucontext_t *context,
                                            uintptr_t entry_sp)
{
    struct thread *thread = thread_own();
    if (thread && *blocked_state(thread) && mask_was_replaced(thread, context))
        *blocked_state(thread) = false;
    if (thread && *blocked_state(thread)) {
        hold(thread, info, context);
        return (struct signal_route){0};
    }
    if (!has_handler(&program_action)) {
        if (program_action.sa_handler == SIG_DFL)
            act_by_default();
        return (struct signal_route){0};
    }
    struct signal_route route =
        signal_stack_forward(our_signal, &program_action, context, entry_sp);
    uint64_t mask = context->uc_sigmask.__val[0] | program_action.sa_mask.__val[0];
    if (!(program_action.sa_flags & SA_NODEFER))
        mask |= signal_bit(our_signal);
    if (program_action.sa_flags & (int)SA_RESETHAND)
        program_action.sa_handler = SIG_DFL;
    signals_set_mask(mask);
    return route;
}

// This may run on a stack of the program's with little to spare.
struct signal_route signals_dispatch(int number, siginfo_t *info, ucontext_t *context,
                                     uintptr_t entry_sp)
{
    if (number != our_signal && faults_default_handler(number))
        return (struct signal_route){.handler = faults_default_handler(number)};
    if (number != our_signal)
        return signal_stack_route(number, context, entry_sp);
    return our_handler(info, context) ? (struct signal_route){0} : forward(info, context, entry_sp);
}

bool signals_make_mask_real(void)
{
    struct thread *thread = our_signal ? thread_own() : NULL;
    if (!thread || !*blocked_state(thread) || thread->signals.held)
        return false;
    really_block(true);
    return true;
}

void signals_make_mask_virtual(bool blocked)
{
    if (blocked)
        really_block(false);
}

static bool is_ignored(void)
{
    return our_signal && program_action.sa_handler == SIG_IGN &&
           sandbox_allows_sigaction(our_signal);
}

bool signals_before_exec(void)
{
    if (is_ignored())
        ORIGINAL(sigaction)(our_signal, &program_action, NULL);
    return signals_make_mask_real();
}

void signals_after_failed_exec(bool blocked)
{
    if (is_ignored())
        install_ours();
    signals_make_mask_virtual(blocked);
}

bool signals_enter_mask(struct thread *thread, const sigset_t *mask)
{
    bool was_blocked = thread->signals.blocked;
    uint64_t word;
    // A bad pointer is the real call's to report.
    if (mask && was_blocked && memory_read_safely(&word, (uintptr_t)mask, sizeof word))
        thread->signals.blocked = word & signal_bit(our_signal);
    return was_blocked;
}

void signals_leave_mask(struct thread *thread, bool blocked)
{
    thread->signals.blocked = blocked;
}
