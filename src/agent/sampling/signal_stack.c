#include "agent/sampling/signal_stack.h"

#include "agent/patching/hook.h"
#include "agent/sampling/signal_mask.h"
#include "arch/agent/signal_frame.h"

// What a handler of the program may need on top of two signal frames.
#define HANDLER_ROOM_BYTES (16 * KIB)
#define OUR_HANDLER_BYTES 320
#define STACK_AUTODISARM (1u << 31) // SS_AUTODISARM, which glibc does not define
#define FIRST_SIGNAL_OF_LIBC 32
#define LAST_SIGNAL_OF_LIBC 33

static uint64_t sampling_bit;
// The program's SA_ONSTACK handlers, for which the kernel knows signal_entry.
static void *handlers[NSIG];

// Once the program has an alternate stack too small for a second signal frame, its handlers that
// run there get our signal added to their masks.
static bool guarding;
static uint64_t guarded_signals;

static bool runs_on_alternate_stack(const void *handler, uint64_t flags)
{
    return flags & SA_ONSTACK && handler != SIG_DFL && handler != SIG_IGN;
}

// By the raw call, since libc hides some signals and would set errno for them.
static void adapt_existing_handlers(void)
{
    for (int number = 1; number < NSIG; number++) {
        struct {
            void *handler;
            uint64_t flags, restorer, mask;
        } action = {0};
        if (SYS(rt_sigaction, number, 0, &action, sizeof action.mask) < 0 ||
            !runs_on_alternate_stack(action.handler, action.flags))
            continue;
        if (guarding && !(action.mask & sampling_bit)) {
            action.mask |= sampling_bit;
            guarded_signals |= signal_bit(number);
        }
        if (action.handler != signal_entry &&
            (number < FIRST_SIGNAL_OF_LIBC || number > LAST_SIGNAL_OF_LIBC))
            handlers[number] = EXCHANGE(action.handler, (void *)signal_entry);
        SYS(rt_sigaction, number, &action, 0, sizeof action.mask);
    }
}

void signal_stack_share(uint64_t bit)
{
    sampling_bit = bit;
    adapt_existing_handlers();
}

int signal_stack_sigaction(__typeof__(sigaction) *original, int number,
                           const struct sigaction *action, struct sigaction *old)
{
    if (!sampling_bit || number <= 0 || number >= NSIG)
        return original(number, action, old);
    struct sigaction wanted;
    void *old_handler = LOAD(handlers[number]);
    // A child of vfork has actions of its own, but not memory.
    bool is_changed = action && !in_vfork_child(), guard = false;
    if (is_changed && runs_on_alternate_stack(action->sa_handler, (unsigned)action->sa_flags)) {
        wanted = *action;
        action = &wanted;
        guard = guarding && !(wanted.sa_mask.__val[0] & sampling_bit);
        wanted.sa_mask.__val[0] |= guard ? sampling_bit : 0;
        if (wanted.sa_sigaction != signal_entry)
            STORE(handlers[number], (void *)wanted.sa_handler);
        wanted.sa_sigaction = signal_entry;
    }
    int result = original(number, action, old);
    if (result != 0)
        return result;
    if (old && old->sa_sigaction == signal_entry)
        old->sa_handler = old_handler;
    if (old && guarded_signals & signal_bit(number))
        old->sa_mask.__val[0] &= ~sampling_bit;
    if (is_changed)
        guarded_signals =
            (guarded_signals & ~signal_bit(number)) | (guard ? signal_bit(number) : 0);
    return 0;
}

static bool stack_holds(const void *base, size_t size, uintptr_t address)
{
    return address - (uintptr_t)base < size;
}

bool signal_stack_holds(const struct thread *thread, uintptr_t address)
{
    return stack_holds(thread->signals.stack.ss_sp, thread->signals.stack.ss_size, address) ||
           stack_holds(thread->signal_stack, THREAD_SIGNAL_STACK_BYTES, address);
}

bool signal_stack_is_crowded(const struct thread *thread, uintptr_t sp)
{
    return guarding && signal_stack_holds(thread, sp);
}

static bool is_usable(const stack_t *stack)
{
    return !(stack->ss_flags & SS_DISABLE) &&
           stack->ss_size >= agent.signal_frame_bytes + OUR_HANDLER_BYTES;
}

// The handler may ask the kernel where it runs, as a fortified longjmp does.
static NOINLINE void install_program_stack(void)
{
    SYS(sigaltstack, &this_thread->signals.stack, 0);
}

static void enter_program_stack(int number, siginfo_t *info, void *context)
{
    install_program_stack();
    ((ucontext_t *)context)->uc_stack = this_thread->signals.stack;
    // A tail call: the program's backtraces show no frame of ours.
    ((void (*)(int, siginfo_t *, void *))LOAD(handlers[number]))(number, info, context);
}

// Moves the frame to where the kernel would have put it without us.
static struct signal_route route(int number, const ucontext_t *context, uintptr_t entry_sp,
                                 bool asks_for_alternate)
{
    struct signal_route stay = {.handler = LOAD(handlers[number])};
    const struct thread *thread = this_thread;
    if (!thread || !signal_frame_is_at(entry_sp, context))
        return stay;
    const stack_t *used = &context->uc_stack, *theirs = &thread->signals.stack;
    uintptr_t sp = signal_interrupted_sp(context), top = sp - CPU_RED_ZONE_BYTES;
    if (!stack_holds(used->ss_sp, used->ss_size, entry_sp) ||
        stack_holds(used->ss_sp, used->ss_size, sp))
        return stay;
    bool is_on_ours = used->ss_sp == thread->signal_stack;
    if (asks_for_alternate && is_on_ours && is_usable(theirs)) {
        if (!stack_holds(theirs->ss_sp, theirs->ss_size, sp))
            top = (uintptr_t)theirs->ss_sp + theirs->ss_size;
        return (struct signal_route){.handler = enter_program_stack,
                                     .frame_distance = signal_frame_move(entry_sp, context, top)};
    }
    // Only the thread's own stack is known to be meant for handlers: Go, which asks the kernel
    // directly, takes our stack for its own and has no room on a goroutine's.
    if ((asks_for_alternate && (!is_on_ours || theirs->ss_size)) || !thread_stack_holds(thread, sp))
        return stay;
    return (struct signal_route){.handler = stay.handler,
                                 .frame_distance = signal_frame_move(entry_sp, context, top)};
}

struct signal_route signal_stack_route(int number, const ucontext_t *context, uintptr_t entry_sp)
{
    return route((int)((unsigned)number % NSIG), context, entry_sp, true);
}

struct signal_route signal_stack_forward(int number, const struct sigaction *action,
                                         const ucontext_t *context, uintptr_t entry_sp)
{
    STORE(handlers[number], (void *)action->sa_handler);
    return route(number, context, entry_sp, action->sa_flags & SA_ONSTACK);
}

// Notes the stack that the program has set, and puts ours in its place.
void signal_stack_adopt(struct thread *thread)
{
    stack_t *theirs = &thread->signals.stack, now = {0};
    if (!sampling_bit || SYS(sigaltstack, 0, &now) < 0 || now.ss_sp == thread->signal_stack)
        return;
    *theirs = now;
    // What that flag asks for, only the kernel can do as it delivers a signal.
    if (!is_usable(theirs) || !((unsigned)theirs->ss_flags & STACK_AUTODISARM)) {
        stack_t ours = {.ss_sp = thread->signal_stack, .ss_size = THREAD_SIGNAL_STACK_BYTES};
        SYS(sigaltstack, &ours, 0);
    }
    if (is_usable(theirs) && !guarding &&
        theirs->ss_size < 2 * agent.signal_frame_bytes + HANDLER_ROOM_BYTES) {
        guarding = true;
        adapt_existing_handlers();
    }
}

HOOK(int, sigaltstack, (const stack_t *stack, stack_t *old), IN_LIBC)
{
    struct thread *thread = sampling_bit ? thread_own() : NULL;
    if (!thread || in_vfork_child())
        return ORIGINAL(sigaltstack)(stack, old);
    uint64_t mask = signals_block_all();
    int result = ORIGINAL(sigaltstack)(stack, old);
    if (result == 0 && old && old->ss_sp == thread->signal_stack) {
        int running_on_it = thread->signals.stack.ss_size ? old->ss_flags & SS_ONSTACK : 0;
        *old = thread->signals.stack;
        old->ss_flags |= running_on_it;
    }
    if (result == 0 && stack)
        signal_stack_adopt(thread);
    signals_restore(mask);
    return result;
}
