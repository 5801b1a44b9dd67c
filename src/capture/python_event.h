// An EVENT_PYTHON is something that an interpreter did on a thread. It is reported at its end,
// when it is known to be worth that, so it takes no part in the nesting of slices.
#pragma once
#include "bare/python_events.h"
#include "capture/event.h"

// A fact of the capture: it has such events.
#define FACT_PYTHON_EVENTS "python_events"

struct python_event {
    enum python_event_kind kind;
    uint32_t stack; // of a collection: what set it off
    uint64_t start_ns, end_ns;
    // Short ones of its kind that came before it, too many to be reported by themselves.
    uint64_t folded_count, folded_ns;
    uint64_t generation, freed; // of a collection
    uint64_t name;              // of a callback, or of its task's coroutine: a string
    uint64_t task;              // tells apart tasks that live at the same time; 0 if it has none
    struct bytes task_name;
};

// The event's arguments lie in `buffer`.
struct event python_event_write(struct buffer *buffer, const struct python_event *python);
struct python_event python_event_read(const struct event *event);
