#include "agent/signals.h"

#include <pthread.h>

#include "agent/hook.h"
#include "agent/sampler.h"

// What a handler of the program may need on top of two signal frames.
#define HANDLER_ROOM_BYTES (16 * KIB)
#define OUR_HANDLER_BYTES 256

static int our_signal;
static void (*our_handler)(int, siginfo_t *, void *);
static struct sigaction program_action;

// Once the program has an alternate stack too small for a second signal frame, its handlers that
// run there get our signal added to their masks.
static bool guarding;
static uint64_t guarded_signals;

static uint64_t bit_of(int number)
{
    return number > 0 && number <= 64 ? UINT64_C(1) << (number - 1) : 0;
}

static bool set_has_ours(const sigset_t *set)
{
    return set->__val[0] & bit_of(our_signal);
}

static void set_put_ours(sigset_t *set, bool member)
{
    set->__val[0] = (set->__val[0] & ~bit_of(our_signal)) | (member ? bit_of(our_signal) : 0);
}

static void really_block(bool blocked)
{
    uint64_t bit = bit_of(our_signal);
    SYS(rt_sigprocmask, blocked ? SIG_BLOCK : SIG_UNBLOCK, &bit, 0, sizeof bit);
}

static bool has_handler(const struct sigaction *action)
{
    return action->sa_handler != SIG_DFL && action->sa_handler != SIG_IGN;
}

static void install_ours(void);

HOOK(int, sigaction, (int number, const struct sigaction *action, struct sigaction *old), IN_LIBC)
{
    if (!our_signal || session_is_borrowed())
        return ORIGINAL(sigaction)(number, action, old);
    struct sigaction wanted;
    if (action)
        wanted = *action;

    if (number == our_signal) {
        uint64_t mask = signals_block_all();
        if (old)
            *old = program_action;
        if (action) {
            program_action = wanted;
            install_ours();
        }
        signals_restore(mask);
        return 0;
    }

    bool guard =
        action && guarding && wanted.sa_flags & SA_ONSTACK && !set_has_ours(&wanted.sa_mask);
    if (guard)
        set_put_ours(&wanted.sa_mask, true);
    int result = ORIGINAL(sigaction)(number, action ? &wanted : NULL, old);
    if (result == 0 && old && guarded_signals & bit_of(number))
        set_put_ours(&old->sa_mask, false);
    if (result == 0 && action)
        guarded_signals = (guarded_signals & ~bit_of(number)) | (guard ? bit_of(number) : 0);
    return result;
}

static void install_ours(void)
{
    struct sigaction action = {.sa_sigaction = our_handler, .sa_flags = SA_SIGINFO | SA_ONSTACK};
    action.sa_mask.__val[0] = UINT64_MAX;
    // Samples never interrupt a system call, so the program's choice can stand.
    if (!has_handler(&program_action) || program_action.sa_flags & SA_RESTART)
        action.sa_flags |= SA_RESTART;
    ORIGINAL(sigaction)(our_signal, &action, NULL);
}

void signals_claim(int number, void (*handler)(int, siginfo_t *, void *))
{
    if (our_signal || !ORIGINAL(sigaction))
        return;
    ORIGINAL(sigaction)(number, NULL, &program_action);
    our_handler = handler;
    our_signal = number;
    install_ours();
}

bool signals_claimed(void)
{
    return our_signal != 0;
}

static void guard_existing_handlers(void)
{
    guarding = true;
    for (int number = 1; number <= 64; number++) {
        // The raw call, since libc hides some signals and would set errno for them.
        struct {
            uint64_t handler, flags, restorer, mask;
        } action = {0};
        if (SYS(rt_sigaction, number, 0, &action, sizeof action.mask) < 0 ||
            !(action.flags & SA_ONSTACK) || action.mask & bit_of(our_signal))
            continue;
        action.mask |= bit_of(our_signal);
        SYS(rt_sigaction, number, &action, 0, sizeof action.mask);
        guarded_signals |= bit_of(number);
    }
}

static bool stack_holds(const void *base, size_t size, uintptr_t address)
{
    return address - (uintptr_t)base < size;
}

bool signals_on_alternate_stack(const struct thread *thread, uintptr_t address)
{
    return stack_holds(thread->signals.stack.ss_sp, thread->signals.stack.ss_size, address) ||
           stack_holds(thread->signal_stack, THREAD_SIGNAL_STACK_BYTES, address);
}

// Notes the stack that the program has just set, and puts ours in its place if it cannot be used.
static void settle_alternate_stack(struct thread *thread)
{
    stack_t *theirs = &thread->signals.stack;
    SYS(sigaltstack, 0, theirs);
    if (theirs->ss_flags & SS_DISABLE ||
        theirs->ss_size < agent.signal_frame_bytes + OUR_HANDLER_BYTES) {
        stack_t ours = {.ss_sp = thread->signal_stack, .ss_size = THREAD_SIGNAL_STACK_BYTES};
        SYS(sigaltstack, &ours, 0);
    } else if (!guarding && theirs->ss_size < 2 * agent.signal_frame_bytes + HANDLER_ROOM_BYTES) {
        guard_existing_handlers();
    }
}

HOOK(int, sigaltstack, (const stack_t *stack, stack_t *old), IN_LIBC)
{
    struct thread *thread = our_signal ? this_thread : NULL;
    if (!thread || session_is_borrowed())
        return ORIGINAL(sigaltstack)(stack, old);
    uint64_t mask = signals_block_all();
    int result = ORIGINAL(sigaltstack)(stack, old);
    if (result == 0 && old && old->ss_sp == thread->signal_stack) {
        int running_on_it = thread->signals.stack.ss_size ? old->ss_flags & SS_ONSTACK : 0;
        *old = thread->signals.stack;
        old->ss_flags |= running_on_it;
    }
    if (result == 0 && stack)
        settle_alternate_stack(thread);
    signals_restore(mask);
    return result;
}

void signals_adopt_thread(struct thread *thread, uint64_t *mask)
{
    if (!our_signal)
        return;
    settle_alternate_stack(thread);
    thread->signals.blocked |= (*mask & bit_of(our_signal)) != 0;
    *mask &= ~bit_of(our_signal);
}

// The program's view of the mask, for this thread or for the vfork child that runs in its place.
static bool *blocked_state(struct thread *thread)
{
    int pid = (int)SYS(getpid);
    if (!agent.session->pid || pid == agent.session->pid)
        return &thread->signals.blocked;
    if (thread->signals.guest_pid != pid) {
        thread->signals.guest_pid = pid;
        thread->signals.guest_blocked = thread->signals.blocked;
    }
    return &thread->signals.guest_blocked;
}

static bool is_pending(void)
{
    uint64_t pending = 0;
    SYS(rt_sigpending, &pending, sizeof pending);
    return pending & bit_of(our_signal);
}

void signals_release_held(struct thread *thread)
{
    if (!thread->signals.held || (thread->signals.blocked && is_pending()) || session_is_borrowed())
        return;
    thread->signals.held = false;
    really_block(false);
    if (this_lanes->thread)
        sampler_arm(thread, FIRST_SAMPLE_EARLY);
}

static int change_mask(int (*original)(int, const sigset_t *, sigset_t *), int how,
                       const sigset_t *set, sigset_t *old)
{
    struct thread *thread = our_signal ? this_thread : NULL;
    if (!thread)
        return original(how, set, old);
    bool *blocked = blocked_state(thread);
    bool was_blocked = *blocked;
    sigset_t real;
    if (set) {
        real = *set;
        // First, so that a signal which this call lets in finds the new state.
        if (how == SIG_SETMASK || (set_has_ours(set) && (how == SIG_BLOCK || how == SIG_UNBLOCK)))
            *blocked = how != SIG_UNBLOCK && set_has_ours(set);
        bool stays_blocked = thread->signals.held ||
                             (guarding && signals_on_alternate_stack(thread, cpu_stack_pointer()));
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

// Later versions call pthread_sigmask.
HOOK(int, sigprocmask, (int how, const sigset_t *set, sigset_t *old), IN_LIBC, .until_glibc = 32)
{
    return change_mask(ORIGINAL(sigprocmask), how, set, old);
}

// Puts the signal back, and blocks it for real until the program asks for it.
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

void signals_forward(siginfo_t *info, void *context)
{
    struct thread *thread = this_thread;
    if (thread && *blocked_state(thread)) {
        hold(thread, info, context);
        return;
    }
    if (!has_handler(&program_action)) {
        if (program_action.sa_handler == SIG_DFL)
            act_by_default();
        return;
    }
    void (*handler)(int, siginfo_t *, void *) = program_action.sa_sigaction;
    uint64_t mask = ((ucontext_t *)context)->uc_sigmask.__val[0] | program_action.sa_mask.__val[0];
    if (!(program_action.sa_flags & SA_NODEFER))
        mask |= bit_of(our_signal);
    if (program_action.sa_flags & (int)SA_RESETHAND)
        program_action.sa_handler = SIG_DFL;
    signals_restore(mask);
    handler(our_signal, info, context);
}

bool signals_make_mask_real(void)
{
    struct thread *thread = our_signal ? this_thread : NULL;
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
    return our_signal && program_action.sa_handler == SIG_IGN;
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
        thread->signals.blocked = word & bit_of(our_signal);
    return was_blocked;
}

void signals_leave_mask(struct thread *thread, bool blocked)
{
    thread->signals.blocked = blocked;
}
