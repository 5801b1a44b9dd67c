// The frame that the kernel pushes for a signal. `entry_sp` is the stack pointer with which the
// handler began.
#pragma once
#include <signal.h>
#include <stdbool.h>
#include <stdint.h>

uintptr_t signal_interrupted_sp(const ucontext_t *context);

// Whether a timer's signal fell due while the kernel was handling a page fault of the thread.
typedef bool signal_code_reader(void *to, uint64_t address, size_t size);
bool signal_follows_page_fault(const ucontext_t *context, signal_code_reader *read);

// False if another handler has passed the signal on by a call.
bool signal_frame_is_at(uintptr_t entry_sp, const ucontext_t *context);

// Copies a frame from an alternate stack to below `new_top`, and gives the distance.
intptr_t signal_frame_move(uintptr_t entry_sp, const ucontext_t *context, uintptr_t new_top);
