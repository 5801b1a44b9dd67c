// Samples arrive on an alternate stack of ours, so that they cannot overflow a small stack. The
// program sees only its own, and its handlers run where they would alone.
//
// The kernel learns of the program's alternate stack only when a signal first needs it. Most never
// get one, and some are freed while they are still set; a sample must not land there.
#pragma once
#include "agent/threads/thread.h"

// What signal_entry goes on with.
struct signal_route {
    void *handler; // NULL: nothing
    intptr_t frame_distance;
};

// In the processor's signal_entry.S.
__attribute__((visibility("hidden"))) void signal_entry(int number, siginfo_t *info, void *context);

// From now on the program's handlers are kept off our stack and clear of the sampling signal.
void signal_stack_share(uint64_t sampling_bit);
void signal_stack_adopt(struct thread *thread);

bool signal_stack_holds(const struct thread *thread, uintptr_t address);
// On an alternate stack that has no room for a sample's frame too.
bool signal_stack_is_crowded(const struct thread *thread, uintptr_t sp);

// The program's sigaction for any signal but ours.
int signal_stack_sigaction(__typeof__(sigaction) *original, int number,
                           const struct sigaction *action, struct sigaction *old);
// For a signal with such an action.
struct signal_route signal_stack_route(int number, const ucontext_t *context, uintptr_t entry_sp);
// For the sampling signal, when it goes to that action of the program's.
struct signal_route signal_stack_forward(int number, const struct sigaction *action,
                                         const ucontext_t *context, uintptr_t entry_sp);
