// What the tracer knows about each Python or C function. It is found out at the first call, without
// running any Python code: a signal handler's exception would surface there.
#pragma once
#include "agent/bridge.h"
#include "sources/python/tool/cpython.h"

enum treatment {
    UNDECIDED,
    TRACED,
    SKIPPED,
    HIDES_CALLEES,
};

struct callee {
    struct source_function function;
    enum treatment treatment;
    char *qualified_name; // before 3.11, as its parent's code implies it; or NULL
    const char *file;
    int line;
    object *code;
};

// False if this interpreter cannot be served.
bool callees_begin(void);

// In front of the slot that each code object has for us, which takes a call to read.
struct recent_callee {
    object *code;
    struct callee *callee;
};
#define RECENT_CALLEES 2048
extern __attribute__((visibility("hidden"))) struct recent_callee recent_callees[RECENT_CALLEES];

static ALWAYS_INLINE struct recent_callee *recent_callee(const object *code)
{
    return &recent_callees[(uintptr_t)code / sizeof *code % RECENT_CALLEES];
}

struct callee *callee_look_up(object *code);

// Never NULL. The code must be that of the running frame.
static ALWAYS_INLINE struct callee *callee_of_code(object *code)
{
    const struct recent_callee *recent = recent_callee(code);
    return LIKELY(recent->code == code) ? recent->callee : callee_look_up(code);
}

// NULL unless it is a function or method that is written in C.
struct callee *callee_of_builtin(object *callable);
