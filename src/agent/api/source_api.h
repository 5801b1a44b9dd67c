// What the agent exports for the sources that are libraries of their own. These may use libc.
#pragma once
#include "agent/events/span_kind.h"
#include "wire/record.h"
#include "wire/session.h"

#define EXPORTED __attribute__((visibility("default")))

// `amount_name` may be NULL. See span_push for `kind`.
EXPORTED void kymo_source_push(unsigned kind, enum name_category category, const char *name,
                               const char *amount_name, uint64_t amount);
EXPORTED void kymo_source_pop(unsigned kind);
EXPORTED void kymo_source_instant(enum name_category category, const char *name,
                                  const char *amount_name, uint64_t amount);

struct capture_place;
struct kymo_annotation;

// A function of an interpreter, whose calls are slices under the overhead cap.
struct source_function {
    enum name_category category;
    const char *text;
    // Only the agent uses the rest.
    uint64_t cached_name, unaffordable_ticks;
    uint32_t unaffordable_calls;
};

// False if the cap has switched the function off: its calls must no longer be reported.
EXPORTED bool kymo_source_enter(struct source_function *function,
                                const struct kymo_annotation *annotations, size_t count);
EXPORTED void kymo_source_leave(struct source_function *function);

// Frames for the thread's stacks, outermost first: see agent/sampling/labels.h.
EXPORTED void kymo_source_push_labels(struct source_function *const *labels, unsigned count,
                                      const void *address);
EXPORTED void kymo_source_pop_label(void);

// The thread goes on in another fiber: a stack of the interpreter's, such as a greenlet.
EXPORTED void kymo_source_switch(uint64_t from, uint64_t to, bool is_new);
// The calls that a thread is in, outermost first. It may be another, which must not report
// meanwhile.
EXPORTED void kymo_source_stack(int tid, struct source_function *const *functions, size_t count);

// Both pointers stay valid for the life of the process. Each attach has its own.
struct source_session {
    const uint32_t *alive; // see struct control_page
    bool is_attached;
};

EXPORTED struct source_session kymo_source_session(void);
// NULL if the process is not being recorded. Otherwise it waits until the capture is at its place.
// `is_stopped`: by the user API, or by --start-stopped.
EXPORTED const struct capture_place *kymo_source_capture(bool *is_stopped);
EXPORTED const struct agent_options *kymo_source_options(void);
EXPORTED void kymo_source_count(enum failure failure);
// The path of a file in the agent's folder.
EXPORTED void kymo_source_path(char *path, size_t size, const char *name);
// Tells the user. `detail` takes the place of the %s in the sentence.
EXPORTED void kymo_source_note(const char *sentence, const char *detail);
// The path of the first loaded library whose file name begins so. False if there is none.
EXPORTED bool kymo_source_find_library(const char *prefix, char *path, size_t size);
