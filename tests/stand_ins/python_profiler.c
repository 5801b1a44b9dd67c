// A profiler for Python that works as PyTorch's does: it puts itself on all threads, takes itself
// off those whose hook is still its own, and cannot bear the return of a C call that it did not see
// begin.
#include <pthread.h>
#include <stdlib.h>

enum { CALL, C_CALL = 4, C_EXCEPTION, C_RETURN };

typedef int hook(void *context, void *frame, int what, void *argument);

const char *Py_GetVersion(void);
void PyEval_SetProfile(hook *function, void *context);
void *PyInterpreterState_Main(void);
void **PyInterpreterState_ThreadHead(void *interpreter);
void **PyThreadState_Next(void **thread);
void **PyThreadState_Swap(void **thread);

static int is_running, calls, faults;
static __thread int open_c_calls;

static int on_event(void *context, void *frame, int what, void *argument)
{
    (void)context, (void)frame, (void)argument;
    calls += what == CALL;
    open_c_calls += what == C_CALL;
    faults += !is_running || (what > C_CALL && --open_c_calls < 0);
    return 0;
}

static void set_on_threads(hook *function)
{
    int hook_index = strtol(Py_GetVersion() + 2, NULL, 10) == 11 ? 8 : 7;
    for (void **thread = PyInterpreterState_ThreadHead(PyInterpreterState_Main()); thread;
         thread = PyThreadState_Next(thread)) {
        if (!function && thread[hook_index] != (void *)on_event)
            continue;
        void **own = PyThreadState_Swap(thread);
        PyEval_SetProfile(function, NULL);
        PyThreadState_Swap(own);
    }
    is_running = function != NULL;
}

void start(void)
{
    set_on_threads(on_event);
}

void stop(void)
{
    set_on_threads(NULL);
}

int calls_seen(void)
{
    return calls;
}

int faults_seen(void)
{
    return faults;
}

static void *call_twice(void *function)
{
    ((void (*)(void))function)();
    ((void (*)(void))function)();
    return NULL;
}

void call_twice_on_a_thread(void *function)
{
    pthread_t thread;
    pthread_create(&thread, NULL, call_twice, function);
    pthread_join(thread, NULL);
}
