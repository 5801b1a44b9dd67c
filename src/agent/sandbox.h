// Follows the program into a seccomp sandbox; see bare/seccomp.h.
#pragma once
#include <sys/prctl.h>

#include "agent/patching/hook.h"
#include "bare/sys.h"

#define SET_SYSCALL_DISPATCH 59 // PR_SET_SYSCALL_USER_DISPATCH, from Linux 5.11

// Whether this system call may be one that restricts the calls after it.
static inline bool sandbox_may_begin(long number, long option)
{
    return number == SYS_seccomp ||
           (number == SYS_prctl && ((int)option == PR_SET_SECCOMP || (int)option == PR_SET_TSC ||
                                    (int)option == SET_SYSCALL_DISPATCH));
}

// Makes that call, and keeps the agent within the result. `original` is the entry of libc that the
// program chose, and takes `words`; the system call's own arguments begin at `first`.
long sandbox_call(long number, word_function *original, const long words[6], size_t first);
