// Shares the sampling signal with the program, which sees only its own action and mask for it.
#pragma once
#include "agent/sampling/signal_mask.h"
#include "agent/threads/thread.h"

// `handler` gives false for a signal that is not ours, which then goes to the program.
void signals_claim(int number, bool (*handler)(siginfo_t *, void *));
bool signals_claimed(void);
// See agent/faults.h.
void signals_watch_faults(void);
// Whether the thread's sandbox allows the calls that taking and passing on the signal need.
bool signals_can_be_shared(void);
// Leaves the signal to the program again, and drops samples that are pending.
void signals_release(void);
bool signals_program_has_handler(void);

// Gives the calling thread our alternate stack, and takes our signal out of `mask`.
void signals_adopt_thread(struct thread *thread, uint64_t *mask);

// rt_sigprocmask by `entry`, which is libc's syscall().
long signals_change_mask(long (*entry)(long, ...), int how, const void *set, void *old);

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
