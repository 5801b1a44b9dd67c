// What an interpreter reports, besides calls and returns.
#pragma once
#include "bare/python_events.h"
#include "wire/record.h"

// More flags of RECORD_SWITCH. With the first, a struct record_fiber follows.
enum { SWITCH_FIBER = SWITCH_PROCESS << 1, SWITCH_TO_NEW = SWITCH_PROCESS << 2 };

struct record_fiber {
    uint64_t from, to;
};

// The text of REQUEST_STACK.
struct running_calls {
    int32_t tid;
    arena_ref names[]; // outermost first
};

// The id of a RECORD_WAIT is 0, or says that it has one of these instead of a struct record_wait.
enum {
    PAYLOAD_THREAD_NAME = 1, // a text
    PAYLOAD_PYTHON_EVENT,    // plus an enum python_event_kind: a struct record_python
};

#define THREAD_NAME_BYTES 128

// See capture/python_event.h. The words of a stack may follow, innermost first.
struct record_python {
    uint64_t ticks, folded_count, folded_ticks;
    uint64_t freed, task;
    uint32_t generation;
    arena_ref name;
    char task_name[48];
};

// The text of REQUEST_THREAD_NAME.
struct running_thread {
    int32_t tid;
    char name[THREAD_NAME_BYTES];
};
