#include "sources/python/tool/tracer.h"

#include <limits.h>

#include "bare/text.h"
#include "sources/python/tool/calls.h"
#include "sources/python/tool/details.h"
#include "sources/python/tool/greenlets.h"
#include "sources/python/tool/lock.h"
#include "sources/python/tool/monitoring.h"
#include "sources/python/tool/profile_hook.h"
#include "sources/python/tool/stacks.h"

enum { FILE_INPUT = 257 };

struct tracer tracer;
PER_THREAD struct traced_thread here;

static enum { UNTRIED, READY, REFUSED } state;
static unsigned wanting_threads;

static bool uses_monitoring(void)
{
    return interpreter.minor >= 12;
}

bool enter_with_details(struct callee *callee, object *code)
{
    struct details details;
    details_gather(&details, callee, code);
    bool kept = kymo_source_enter(&callee->function, details.items, details.count);
    details_release(&details);
    return kept;
}

// Last among the finders, so that `import kymo` works without sys.path being changed.
static void offer_package(void)
{
    static const char source[] =
        "import sys, _frozen_importlib_external as external\n"
        "class KymoFinder:\n"
        "    @staticmethod\n"
        "    def find_spec(name, path=None, target=None):\n"
        "        return external.PathFinder.find_spec(name, [folder]) if name == 'kymo' else None\n"
        "sys.meta_path.append(KymoFinder)\n";
    char folder[PATH_MAX];
    kymo_source_path(folder, sizeof folder, "python");
    OWNED object *globals = PyDict_New(), *place = PyUnicode_FromString(folder),
                 *name = PyUnicode_FromString("kymo");
    if (globals && place && name && PyDict_SetItemString(globals, "folder", place) == 0 &&
        PyDict_SetItemString(globals, "__name__", name) == 0 &&
        PyDict_SetItemString(globals, "__builtins__", PyEval_GetBuiltins()) == 0)
        Py_DecRef(PyRun_StringFlags(source, FILE_INPUT, globals, globals, NULL));
    PyErr_Clear();
}

static void stop(void)
{
    if (!EXCHANGE(tracer.is_on, false))
        return;
    if (uses_monitoring())
        monitoring_release();
    else
        profile_hook_switch_all(false);
}

static bool start(struct source_session session)
{
    tracer.options = kymo_source_options();
    tracer.session = session;
    tracer.has_details = tracer.options->python_arguments || tracer.options->python_lines;
    tracer.epoch++;
    callees_reset();
    if (uses_monitoring() && !monitoring_claim())
        return false;
    tracer.is_on = true;
    greenlets_expect();
    if (!tracer.options->python)
        return true;
    if (uses_monitoring())
        monitoring_switch(true);
    else
        profile_hook_switch_all(true);
    if (!session.is_attached)
        offer_package();
    return true;
}

// All that we know of the interpreter's objects ends with it.
static void on_finalized(void)
{
    state = REFUSED;
    tracer.is_on = false;
}

static void notice_module(const char *name)
{
    if (text_equal(name, "greenlet"))
        greenlets_expect();
}

bool tracer_prepare(void)
{
    TRACER_LOCKED;
    struct source_session session = kymo_source_session();
    if (state == REFUSED || session.alive == tracer.session.alive)
        return tracer.is_on;
    if (state == UNTRIED && (state = callees_begin(notice_module) ? READY : REFUSED) == READY)
        Py_AtExit(on_finalized);
    stop();
    if (state != READY || !start(session))
        kymo_source_count(FAILURE_PYTHON);
    return tracer.is_on;
}

bool tracer_catch_up(bool is_call)
{
    TRACER_LOCKED;
    object *error[3];
    PyErr_Fetch(&error[0], &error[1], &error[2]);
    if (!recorder_is_alive())
        stop();
    if (tracer.is_on) {
        here.epoch = tracer.epoch;
        if (tracer.session.is_attached && tracer.options->python) {
            greenlets_forget();
            stack_report_own(is_call);
        }
        greenlets_follow();
    }
    PyErr_Restore(error[0], error[1], error[2]);
    return tracer.is_on;
}

void tracer_want(bool begins)
{
    if (!begins && !here.wanted)
        return;
    here.wanted += begins ? 1 : -1u;
    if (tracer.options->python || here.wanted != begins)
        return;
    TRACER_LOCKED;
    wanting_threads += begins ? 1 : -1u;
    if (begins)
        greenlets_expect();
    else
        greenlets_forget();
    if (!uses_monitoring())
        profile_hook_switch(begins);
    else if (begins || !wanting_threads)
        monitoring_switch(begins);
}

void tracer_hide(bool begins)
{
    if (!begins && !here.hiding.by_scope)
        return;
    here.hiding.by_scope += begins ? 1 : -1u;
    here.hiding.depth += begins ? 1 : -(unsigned)(here.hiding.depth > 0);
}

bool kymo_python_ensure_hook(void *changed)
{
    thread_state *thread = changed ? changed : PyThreadState_Get();
    if (UNLIKELY(!tracer.is_on || !tracer.options->python || !recorder_is_alive())) {
        // An older interpreter lacks functions that are used here, and the first call would end it.
        if (state == UNTRIED && !interpreter_is_supported())
            return tracer_prepare();
        if (state == REFUSED || !Py_IsInitialized() || !is_of_main_interpreter(thread) ||
            PyErr_Occurred())
            return state != REFUSED;
        if (!tracer_prepare() || !tracer.options->python || !recorder_is_alive())
            return false;
    }
    if (!uses_monitoring())
        profile_hook_ensure(thread);
    return !uses_monitoring();
}

void kymo_python_report_stacks(void)
{
    if (!interpreter_is_supported()) {
        kymo_source_count(FAILURE_PYTHON);
        return;
    }
    if (!Py_IsInitialized())
        return;
    int gil = PyGILState_Ensure();
    if (tracer_prepare() && tracer.options->python && recorder_is_alive()) {
        // With a new epoch, each thread waits for the lock at its next call or return.
        TRACER_LOCKED;
        // A collection would run the program's finalizers on this thread.
        bool collects = interpreter.disable_gc && interpreter.disable_gc();
        tracer.epoch++;
        stacks_report_all();
        if (collects)
            interpreter.enable_gc();
    }
    PyGILState_Release(gil);
}
