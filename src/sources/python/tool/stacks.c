#include "sources/python/tool/stacks.h"

#include <pthread.h>
#include <stdlib.h>

#include "sources/python/tool/calls.h"
#include "sources/python/tool/monitoring.h"

// Linux makes a thread's CPU clock of its id, inverted and shifted by this.
#define CLOCK_KIND_BITS 3

// NULL after the outermost. It needs no reference, since a running frame is kept by its thread.
static object *caller_of(object *frame)
{
    OWNED object *caller = attribute_of(frame, "f_back");
    return caller == &_Py_NoneStruct ? NULL : caller;
}

// Gives how many of its frames hide their callees.
static unsigned report(pthread_t thread, object *innermost)
{
    size_t depth = 0, count = 0;
    for (object *frame = innermost; frame; frame = caller_of(frame))
        depth++;
    struct source_function **functions = calloc(depth + 1, sizeof(void *));
    unsigned hiding = 0;
    for (object *frame = innermost; functions && frame && count < depth; frame = caller_of(frame)) {
        OWNED object *globals = attribute_of(frame, "f_globals");
        struct callee *callee = callee_look_up(code_of_frame(frame), globals);
        if (callee->treatment == TRACED) {
            functions[depth - ++count] = &callee->function;
        } else if (callee->treatment == HIDES_CALLEES) {
            hiding++;
            count = 0;
        }
    }
    clockid_t clock;
    if (functions && pthread_getcpuclockid(thread, &clock) == 0)
        kymo_source_stack(~clock >> CLOCK_KIND_BITS, functions + depth - count, count);
    free(functions);
    return hiding;
}

void stack_report_own(bool is_call)
{
    object *innermost = PyEval_GetFrame();
    if (innermost && is_call)
        innermost = caller_of(innermost);
    for (object *frame = innermost; frame && interpreter.minor >= 12; frame = caller_of(frame))
        monitoring_instrument(code_of_frame(frame));
    if (!here.hiding.by_scope)
        here.hiding.depth = report(pthread_self(), innermost);
}

void stacks_report_all(void)
{
    object *list = PySys_GetObject("_current_frames"), *thread, *frame;
    OWNED object *frames = list ? PyObject_CallFunctionObjArgs(list, NULL) : NULL;
    for (ssize_t position = 0; frames && PyDict_Next(frames, &position, &thread, &frame);)
        report(PyLong_AsUnsignedLong(thread), frame);
    PyErr_Clear();
}
