// Walks the calling thread's own stack and records it. All signals must be blocked.
#pragma once
#include "agent/thread.h"
#include "unwind/registers_x86_64.h"

struct stack_event {
    struct thread *thread;
    enum record_kind kind;
    uint64_t ticks, weight_ns;
    uint64_t innermost;          // an address to put before the walked ones, or 0
    struct registers *registers; // NULL for system time with no stack
};

// The private stack that a walk needs.
size_t stack_walk_bytes(void);

// Runs `function` on the thread's private stack.
void stack_switch(struct thread *thread, void (*function)(void *), void *argument);
struct walked_stack {
    const uint64_t *addresses; // until the thread's next walk
    size_t count;
    uint32_t flags;
};

// These only on the private stack. The last does both others, for a struct stack_event.
struct walked_stack stack_walk(const struct stack_event *event);
void stack_append(const struct stack_event *event, struct walked_stack walked);
void stack_record(void *argument);

void stack_forget_rules(void);
