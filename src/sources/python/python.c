// Starts the Python tracer from inside the interpreter's own evaluation function. That is where the
// GIL is held, whichever way the interpreter was started, so neither a variable nor a file on
// sys.path is needed.
#include "sources/heap/python.h"
#include "agent/patching/hook.h"
#include "agent/sampling/sampler.h"
#include "agent/threads/lifecycle.h"
#include "sources/heap/heap.h"
#include "sources/python/thread_names.h"
#include "sources/tools/tools.h"
#include "wire/attach.h"

#define IN_PYTHON .modules = MAIN_PROGRAM "libpython3\0", .wanted = &agent.options.python
#define TOOL "libkymo-python.so"

int Py_IsInitialized(void);
SOLE_COPY(Py_IsInitialized, IN_PYTHON);

// See tool/tracer.h.
typedef bool ensure_function(void *thread_state);

static uint32_t finished_generation; // the session in which the tracer needs no more calls

static bool is_initialized(void)
{
    return ORIGINAL(Py_IsInitialized) && ORIGINAL(Py_IsInitialized)();
}

static NOINLINE void ensure_tracer(void *thread_state)
{
    static ensure_function *tool;
    if (UNLIKELY(!tool)) {
        if (!is_initialized())
            return;
        if (!(tool = (ensure_function *)tool_load(TOOL, "kymo_python_ensure_hook")))
            session_count(FAILURE_PYTHON);
    }
    if (!tool || !tool(thread_state))
        finished_generation = agent.generation;
}

// A tail call, so that Python's recursion takes no more of the stack.
HOOK(long, _PyEval_EvalFrameDefault, (long a, long b, long c), IN_PYTHON)
{
    if (finished_generation != agent.generation)
        ensure_tracer(NULL);
    return ((long (*)(long, long, long))hook__PyEval_EvalFrameDefault.original)(a, b, c);
}

// Before 3.12, these replace the tracer's profile hook.
#define CHANGES_HOOK(function, thread_state)                                           \
    HOOK(long, function, (long a, long b, long c), IN_PYTHON)                          \
    {                                                                                  \
        long result = ((long (*)(long, long, long))hook_##function.original)(a, b, c); \
        if (finished_generation != agent.generation)                                   \
            ensure_tracer((void *)(thread_state));                                     \
        return result;                                                                 \
    }

CHANGES_HOOK(PyEval_SetProfile, NULL)
CHANGES_HOOK(PyEval_SetTrace, NULL)
CHANGES_HOOK(_PyEval_SetProfile, a)
CHANGES_HOOK(_PyEval_SetTrace, a)

// The interrupted thread cannot take the GIL, since it may be anywhere in the interpreter.
__attribute__((visibility("default"))) bool kymo_attach_python(void)
{
    if (session_alive() && agent.options.heap)
        python_heap_follow(heap_make());
    if (!session_alive())
        return true;
    thread_names_report_running();
    bool started = true;
    if (agent.options.python && is_initialized()) {
        void (*report_stacks)(void) = (void (*)(void))tool_load(TOOL, "kymo_python_report_stacks");
        started = report_stacks && thread_start_unrecorded(report_stacks);
    }
    sampler_cancel_pending();
    if (this_thread_session->thread)
        sampler_arm(this_thread_session->thread, FIRST_SAMPLE_LATE);
    return started;
}
