// What the agent exports for the sources that are libraries of their own. These may use libc.
#pragma once
#include "wire/record.h"
#include "wire/session.h"

#define BRIDGED __attribute__((visibility("default")))

enum span_kind {
    SPAN_REGION = 1,
    SPAN_SHARE,
    SPAN_WORKSHARE,
    SPAN_TASK,
    SPAN_SYNCHRONIZATION,
    SPAN_KERNEL,
    SPAN_COPY,
    SPAN_MARKER,
};

// `amount_name` may be NULL. See span_push for `kind`.
BRIDGED void kymo_source_push(unsigned kind, enum name_category category, const char *name,
                              const char *amount_name, uint64_t amount);
BRIDGED void kymo_source_pop(unsigned kind);
BRIDGED void kymo_source_instant(enum name_category category, const char *name,
                                 const char *amount_name, uint64_t amount);

struct kymo_annotation;

// A function of an interpreter, whose calls are slices under the overhead cap.
struct source_function {
    enum name_category category;
    const char *text;
    // The agent's.
    uint64_t label, unaffordable_ticks;
    uint32_t unaffordable_calls;
};

// False if the cap has switched the function off: its calls must no longer be reported.
BRIDGED bool kymo_source_enter(struct source_function *function,
                               const struct kymo_annotation *annotations, size_t count);
BRIDGED void kymo_source_leave(struct source_function *function);

BRIDGED const struct agent_options *kymo_source_options(void);
BRIDGED void kymo_source_count(enum failure failure);
// The path of a file in the agent's folder.
BRIDGED void kymo_source_path(char *path, size_t size, const char *name);
// Tells the user. `detail` takes the place of the %s in the sentence.
BRIDGED void kymo_source_note(const char *sentence, const char *detail);
// The path of the first loaded library whose file name begins so. False if there is none.
BRIDGED bool kymo_source_find_library(const char *prefix, char *path, size_t size);
