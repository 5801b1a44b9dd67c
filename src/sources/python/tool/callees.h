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
};

// False if this interpreter cannot be served.
bool callees_begin(void);

struct callee *callee_describe(object *code);

// Never NULL. The code must be that of the running frame.
static ALWAYS_INLINE struct callee *callee_of_code(object *code)
{
    struct callee *callee = NULL;
    interpreter.get_extra(code, interpreter.extra_index, (void **)&callee);
    return LIKELY(callee && callee->treatment) ? callee : callee_describe(code);
}

// NULL unless it is a function or method that is written in C.
struct callee *callee_of_builtin(object *callable);
