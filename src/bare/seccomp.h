// The seccomp filters that a thread is known to be under. Each of our system calls is run through
// them first, since the kernel may answer a forbidden one by killing the program.
#pragma once
#include <linux/filter.h>

#include "bare/compiler.h"

// A bit for each filter, and these two.
typedef uint64_t seccomp_set;
#define SECCOMP_SET_NO_CALLS (UINT64_C(1) << 61)  // strict mode, or a filter that we cannot follow
#define SECCOMP_SET_NO_CYCLES (UINT64_C(1) << 62) // reading the cycle counter faults

#define SECCOMP_CALL_NUMBERS 512 // above the numbers of all calls that kymo makes

// A bit for each system call that was not made, since a filter forbids it.
struct refused_calls {
    uint64_t words[SECCOMP_CALL_NUMBERS / 64];
};

// Keeps a copy, and gives its bit. It applies to nobody yet.
seccomp_set seccomp_remember(const struct sock_filter *program, size_t length);

// A thread that was never told its own is taken to be under all that any thread has.
seccomp_set seccomp_of_thread(void);
void seccomp_set_thread(seccomp_set filters);
// Those that every thread is under. Gives the former ones.
seccomp_set seccomp_set_process(seccomp_set filters);

// A refusal is counted, unless the caller is only asking.
bool seccomp_allows(long number, const long arguments[6], bool counts);
// From now on refusals are counted there, and so are those until now.
void seccomp_count_in(struct refused_calls *place);

// Around calls that have been allowed, so that no filter is installed between check and call.
void seccomp_enter(void);
void seccomp_leave(void);
// True once each thread that had entered has left. `progress` starts at 0.
bool seccomp_others_have_left(unsigned *progress);

// The thread's filters as text, for the program that it is about to exec.
size_t seccomp_text_bytes(void);
char *seccomp_write_text(char *text);
seccomp_set seccomp_read_text(const char *text);
