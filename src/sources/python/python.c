// Starts the Python tracer from inside the interpreter's own evaluation function. That is where the
// GIL is held, whichever way the interpreter was started, so neither a variable nor a file on
// sys.path is needed.
#include <dlfcn.h>

#include "agent/bridge.h"
#include "agent/hook.h"
#include "agent/thread.h"

#define IN_PYTHON .modules = MAIN_PROGRAM "libpython3\0", .wanted = &agent.options.python

int Py_IsInitialized(void);
LOCATE(Py_IsInitialized, IN_PYTHON);
LOCATE(dlopen, .modules = "libc.so\0libdl\0", .wanted = &agent.options.python);
LOCATE(dlsym, .modules = "libc.so\0libdl\0", .wanted = &agent.options.python);

// False if it should be asked again.
typedef bool thread_starter(void);

static thread_starter *load_tracer(void)
{
    static char path[PATH_MAX];
    kymo_source_path(path, sizeof path, "libkymo-python.so");
    void *library = ORIGINAL(dlopen) && ORIGINAL(dlsym) ? ORIGINAL(dlopen)(path, RTLD_LAZY) : NULL;
    thread_starter *starter =
        library ? (thread_starter *)ORIGINAL(dlsym)(library, "kymo_python_start_thread") : NULL;
    if (!starter)
        session_count(FAILURE_PYTHON);
    return starter;
}

static NOINLINE void start_thread(struct thread *thread)
{
    static thread_starter *starter;
    static bool tried;
    if (!ORIGINAL(Py_IsInitialized) || !ORIGINAL(Py_IsInitialized)())
        return;
    thread->runs_python = true;
    if (!tried)
        starter = load_tracer();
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
