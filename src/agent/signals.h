// Shares the sampling signal and the alternate stack with the program, which sees only its own
// action, mask and stack. Masks are in the kernel's form, one word.
#pragma once
#include "agent/thread.h"

static inline uint64_t signals_block_all(void)
{
    uint64_t all = UINT64_MAX, old = 0;
    SYS(rt_sigprocmask, SIG_SETMASK, &all, &old, sizeof all);
    return old;
}

static inline void signals_restore(uint64_t mask)
{
    SYS(rt_sigprocmask, SIG_SETMASK, &mask, 0, sizeof mask);
}

void signals_claim(int number, void (*handler)(int, siginfo_t *, void *));
bool signals_claimed(void);

// Gives the calling thread our alternate stack, and takes our signal out of `mask`.
void signals_adopt_thread(struct thread *thread, uint64_t *mask);
bool signals_on_alternate_stack(const struct thread *thread, uintptr_t address);

// Does with a signal that is not ours what would have happened without us.
void signals_forward(siginfo_t *info, void *context);

// Around calls that pass the mask on to a new thread or program. The first says whether it blocked.
bool signals_make_mask_real(void);
void signals_make_mask_virtual(bool blocked);
// Around exec, which also passes on that a signal is ignored.
bool signals_before_exec(void);
void signals_after_failed_exec(bool blocked);

// Around calls such as ppoll, which wait with another mask. The first gives the state to restore.
bool signals_enter_mask(struct thread *thread, const sigset_t *mask);
void signals_leave_mask(struct thread *thread, bool blocked);

// Resumes sampling if the program has taken the signal that was held for it.
void signals_release_held(struct thread *thread);
