// Starts the Python tracer from inside the interpreter's own evaluation function. That is where the
// GIL is held, whichever way the interpreter was started, so neither a variable nor a file on
// sys.path is needed.
#include "agent/hook.h"
#include "agent/thread.h"
#include "sources/tools/tools.h"

#define IN_PYTHON .modules = MAIN_PROGRAM "libpython3\0", .wanted = &agent.options.python

int Py_IsInitialized(void);
LOCATE(Py_IsInitialized, IN_PYTHON);

// False if it should be asked again.
typedef bool thread_starter(void);

static NOINLINE void start_thread(struct thread *thread)
{
    static thread_starter *starter;
    static bool tried;
    if (!ORIGINAL(Py_IsInitialized) || !ORIGINAL(Py_IsInitialized)())
        return;
    thread->runs_python = true;
    if (!tried &&
        !(starter = (thread_starter *)tool_load("libkymo-python.so", "kymo_python_start_thread")))
        session_count(FAILURE_PYTHON);
    tried = true;
    thread->runs_python = !starter || starter();
}

// A tail call, so that Python's recursion takes no more of the stack.
HOOK(long, _PyEval_EvalFrameDefault, (long a, long b, long c), IN_PYTHON)
{
    struct thread *thread = this_thread;
    if (UNLIKELY(thread && !thread->runs_python))
        start_thread(thread);
    return ((long (*)(long, long, long))hook__PyEval_EvalFrameDefault.original)(a, b, c);
}
