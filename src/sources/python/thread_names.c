// The kernel's name has room for 15 bytes, and before 3.14 Python does not set it.
//
// Thread.start() hands the new thread a bound method that is made for that one call. Its entry is
// replaced, which gives a place on that thread with the GIL held, before and after all that it
// runs.
#include "sources/python/thread_names.h"

#include "agent/events/lane.h"
#include "agent/notifiers.h"
#include "agent/threads/lifecycle.h"
#include "sources/python/objects.h"
#include "wire/interpreter.h"

static uint64_t (*call_method)(uint64_t method, const uint64_t *arguments, size_t count,
                               uint64_t keywords);

static NOINLINE void report_name(uint64_t method)
{
    const struct python_layout *layout = python_layout();
    struct thread *thread = thread_current();
    struct python_error error;
    if (!layout || !thread || !session_alive() || !objects_begin(&error))
        return;
    const uint64_t *fields = object_fields(layout, method);
    char name[THREAD_NAME_BYTES];
    object_take_text(object_attribute(fields[BOUND_FUNCTION], "__qualname__"), name, sizeof name);
    if (text_equal(name, "Thread._bootstrap")) {
        object_take_text(object_attribute(fields[BOUND_SELF], "_name"), name, sizeof name);
        record_emit(thread, RECORD_WAIT, PAYLOAD_THREAD_NAME, name, text_length(name));
    }
    objects_end(&error);
}

// The thread may rename itself.
static uint64_t run_thread(uint64_t method, const uint64_t *arguments, size_t count,
                           uint64_t keywords)
{
    report_name(method);
    uint64_t result = call_method(method, arguments, count, keywords);
    report_name(method);
    return result;
}

// 0 if it cannot be read.
static uint64_t word_at(const uint64_t *place)
{
    uint64_t word;
    return memory_read_safely(&word, (uintptr_t)place, sizeof word) ? word : 0;
}

// Python starts a thread with a function and its argument, in which the callable comes second.
// Where it is linked statically, any other thread looks the same at first.
static void intercept_start(UNUSED struct thread *creator, struct thread *child,
                            UNUSED struct hook *hook)
{
    const struct python_layout *layout =
        python_holds((uintptr_t)child->start) ? python_layout() : NULL;
    if (!layout || !python_thread_state())
        return;
    const uint64_t *start = child->start_argument;
    uint64_t *method = object_fields(layout, word_at((const uint64_t *)word_at(start + 1) + 1)),
             type_name = word_at(object_fields(layout, word_at(method - 1)) + TYPE_NAME);
    if (!python_holds(word_at(start)) || !python_holds(type_name) ||
        !word_at((uint64_t *)type_name) || !text_equal((const char *)type_name, "method") ||
        !python_holds(method[BOUND_VECTORCALL]))
        return;
    call_method = (__typeof__(call_method))method[BOUND_VECTORCALL];
    method[BOUND_VECTORCALL] = (uintptr_t)run_thread;
}
ON(before_thread_create, intercept_start, IN_EVERY_SESSION);

int Py_IsInitialized(void);
int PyGILState_Ensure(void);
void PyGILState_Release(int state);
uint64_t PyImport_GetModuleDict(void);
int PyDict_Next(uint64_t dictionary, long *position, uint64_t *key, uint64_t *value);
long PyLong_AsLong(uint64_t number);
LOCATE(Py_IsInitialized, IN_CPYTHON);
LOCATE(PyGILState_Ensure, IN_CPYTHON);
LOCATE(PyGILState_Release, IN_CPYTHON);
LOCATE(PyImport_GetModuleDict, IN_CPYTHON);
LOCATE(PyDict_Next, IN_CPYTHON);
LOCATE(PyLong_AsLong, IN_CPYTHON);

// As a request, since only the thread itself may append to its lanes.
static void request_name(const struct python_layout *layout, uint64_t thread)
{
    uint64_t id = object_attribute(thread, "_native_id");
    long tid =
        id && text_equal(object_type_name(layout, id), "int") ? ORIGINAL(PyLong_AsLong)(id) : 0;
    object_release(id);
    // Python did not start the main thread, nor those for which it has made a dummy.
    if (tid <= 0 || tid == SYS(getpid) ||
        text_equal(object_type_name(layout, thread), "_DummyThread"))
        return;
    struct pending_request pending =
        request_begin(REQUEST_THREAD_NAME, sizeof(struct running_thread));
    if (!pending.request)
        return;
    struct running_thread *running = (void *)pending.request->text;
    pending.request->text_size = sizeof *running;
    running->tid = (int32_t)tid;
    object_take_text(object_attribute(thread, "_name"), running->name, sizeof running->name);
    request_send(&pending, false);
}

static void request_names(void)
{
    const struct python_layout *layout = python_layout();
    if (!layout || !ORIGINAL(Py_IsInitialized)())
        return;
    int gil = ORIGINAL(PyGILState_Ensure)();
    struct python_error error;
    if (objects_begin(&error)) {
        uint64_t threads = object_attribute(
            dictionary_find(ORIGINAL(PyImport_GetModuleDict)(), "threading"), "_active");
        // Without a GIL, it may change meanwhile.
        if (layout->is_free_threaded)
            object_release(EXCHANGE(threads, object_call_method(threads, "copy")));
        uint64_t key, thread;
        for (long position = 0; threads && session_alive() &&
                                ORIGINAL(PyDict_Next)(threads, &position, &key, &thread);)
            request_name(layout, thread);
        object_release(threads);
        objects_end(&error);
    }
    ORIGINAL(PyGILState_Release)(gil);
}

void thread_names_report_running(void)
{
    if (python_layout() && ORIGINAL(Py_IsInitialized) && ORIGINAL(PyGILState_Ensure) &&
        ORIGINAL(PyGILState_Release) && ORIGINAL(PyImport_GetModuleDict) && ORIGINAL(PyDict_Next) &&
        ORIGINAL(PyLong_AsLong))
        thread_start_unrecorded(request_names);
}
