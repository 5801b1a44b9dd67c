// Looks at Python's objects from inside a hook. That takes the GIL, and a place where the
// interpreter could call a C function. No Python code is run.
#pragma once
#include "sources/python/interpreter.h"

// Whether the address lies in the interpreter's executable or library.
bool python_holds(uint64_t address);

// That of the calling thread, or 0. Only after python_layout has given one.
static inline uint64_t python_interpreter_state(void)
{
    enum { INTERPRETER_WORD = 2 };
    const uint64_t *thread_state = (const uint64_t *)python_thread_state();
    return thread_state ? thread_state[INTERPRETER_WORD] : 0;
}

// The words that follow the head which all objects share.
static inline uint64_t *object_fields(const struct python_layout *layout, uint64_t object)
{
    return (uint64_t *)object + (layout->is_free_threaded ? 4 : 2);
}

// Of a type's fields.
enum { TYPE_NAME = 1, TYPE_METHODS = 27 };
// Of a bound method's, and of a built-in function's.
enum { BOUND_FUNCTION = 0, BOUND_SELF = 1, BOUND_VECTORCALL = 3 };

static inline const char *object_type_name(const struct python_layout *layout, uint64_t object)
{
    return (const char *)object_fields(layout, object_fields(layout, object)[-1])[TYPE_NAME];
}

// Sets the thread's exception aside. False if the functions below cannot be used.
struct python_error {
    uint64_t parts[3];
};
bool objects_begin(struct python_error *error);
void objects_end(const struct python_error *error);

// These give a new reference, or 0 and no exception. Any object may be 0.
uint64_t object_attribute(uint64_t object, const char *name);
uint64_t object_call_method(uint64_t object, const char *name);
void object_release(uint64_t object);
// Copies a string, cut to `size`, and releases it. Anything else gives "".
void object_take_text(uint64_t object, char *text, size_t size);

// The value is borrowed; 0 if there is none.
uint64_t dictionary_find(uint64_t dictionary, const char *key);

// The `__name__` of the module whose code made the call that is running, or "".
const char *calling_module_name(void);
