// Walks the calling thread's own stack and records it. All signals must be blocked.
#pragma once
#include "agent/threads/thread.h"
#include "unwind/registers.h"

struct stack_event {
    struct thread *thread;
    enum record_kind kind;
    uint64_t ticks, weight_ns;
    uint64_t innermost;          // an address to put before the walked ones, or 0
    struct registers *registers; // NULL for system time with no stack
};

// Runs `function` on the thread's private stack.
void stack_switch(struct thread *thread, void (*function)(void *), void *argument);
struct walked_stack {
    const uint64_t *addresses; // or named frames; until the thread's next walk
    size_t count;
    uint32_t flags;
    const uint64_t *stack_pointers; // of the native frames alone
    size_t native_count;
};

// Call these only on the private stack. stack_record walks and appends a struct stack_event.
struct walked_stack stack_walk(const struct stack_event *event);
void stack_append(const struct stack_event *event, struct walked_stack walked);
void stack_record(void *argument);

// On any stack. Differs between calls that native code makes from one place, but with other named
// frames above it; 0 if there are none.
uint64_t stack_position(struct thread *thread);
// The same, but of all named frames instead of the innermost few.
uint64_t stack_whole_position(struct thread *thread);

void stack_forget_rules(void);
