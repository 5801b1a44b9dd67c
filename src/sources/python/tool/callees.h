// What the tracer knows about each Python or C function. It is found out at the first call, without
// running any Python code: a signal handler's exception would surface there.
#pragma once
#include "agent/api/source_api.h"
#include "sources/python/tool/cpython.h"

enum treatment {
    TRACED,
    SKIPPED,
    HIDES_CALLEES,
};

struct callee {
    struct source_function function;
    enum treatment treatment;
    unsigned recording;   // the one that the two above hold for; 0 before the first call
    char *qualified_name; // before 3.11, as its parent's code implies it; or NULL
    const char *file;
    int line;
    int column;   // of a lambda or comprehension, from 3.11 on; else 0
    object *code; // NULL while it is not yet described, and once that is freed
    struct callee *next_spare;
};

// It does not need the GIL.
bool interpreter_is_supported(void);
// False if this interpreter cannot be served.
// `callback` gets the module's name of each code object, as that is first run in a recording.
bool callees_begin(void (*callback)(const char *module));
// For each recording, since each attach has its own filters and cap.
void callees_reset(void);

// In front of the slot that each code object has for us, which takes a call to read. An entry may
// be out of date, but always points to a callee, so threads share it without a lock.
#define RECENT_CALLEES 2048
extern __attribute__((visibility("hidden"))) struct callee *recent_callees[RECENT_CALLEES];

static ALWAYS_INLINE struct callee **recent_callee(const object *code)
{
    enum { OBJECT_ALIGNMENT = 16 };
    return &recent_callees[(uintptr_t)code / OBJECT_ALIGNMENT % RECENT_CALLEES];
}

// `globals` may be NULL for the running frame.
struct callee *callee_look_up(object *code, object *globals);

// Never NULL. The code must be that of the running frame.
static ALWAYS_INLINE struct callee *callee_of_code(object *code)
{
    struct callee *recent = LOAD(*recent_callee(code));
    return LIKELY(recent && LOAD(recent->code) == code) ? recent : callee_look_up(code, NULL);
}

// NULL unless it is a function or method that is written in C.
struct callee *callee_of_builtin(object *callable);
