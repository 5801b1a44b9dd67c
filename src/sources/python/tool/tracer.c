#include "sources/python/tool/tracer.h"

#include <limits.h>

#include "sources/python/tool/details.h"

enum { PROFILE_CALL, PROFILE_RETURN = 3, PROFILE_C_CALL, PROFILE_C_EXCEPTION, PROFILE_C_RETURN };
enum { FILE_INPUT = 257, CODE_OFFSET_IN_3_8 = 32 };

static __thread __attribute__((tls_model("initial-exec"))) struct {
    unsigned wanted, hidden;
} here;

static const struct agent_options *options;
static bool has_details;
static object *monitoring, *disable; // NULL before 3.12
static int tool_id = -1;
static unsigned wanting_threads;

static ALWAYS_INLINE bool is_active(void)
{
    return !here.hidden && (options->python || here.wanted);
}

static NOINLINE bool enter_with_details(struct callee *callee, object *code)
{
    struct details details;
    details_gather(&details, callee, code);
    bool kept = kymo_source_enter(&callee->function, details.items, details.count);
    details_release(&details);
    return kept;
}

// These two say whether the function is of any further interest.
static ALWAYS_INLINE bool enter(struct callee *callee, object *code)
{
    if (UNLIKELY(callee->treatment != TRACED)) {
        here.hidden += callee->treatment == HIDES_CALLEES;
        return callee->treatment != SKIPPED;
    }
    if (is_active() &&
        !(UNLIKELY(has_details && code) ? enter_with_details(callee, code)
                                        : kymo_source_enter(&callee->function, NULL, 0)))
        callee->treatment = SKIPPED;
    return true;
}

static ALWAYS_INLINE bool leave(struct callee *callee)
{
    if (UNLIKELY(callee->treatment != TRACED)) {
        here.hidden -= callee->treatment == HIDES_CALLEES && here.hidden;
        return callee->treatment != SKIPPED;
    }
    if (is_active())
        kymo_source_leave(&callee->function);
    return true;
}

static void pass_builtin(object *callable, bool begins)
{
    struct callee *callee = callee_of_builtin(callable);
    if (callee)
        begins ? enter(callee, NULL) : leave(callee);
}

static int on_profile_event(UNUSED object *context, object *frame, int what, object *argument)
{
    if (what >= PROFILE_C_CALL) {
        if (options->python_c_calls)
            pass_builtin(argument, what == PROFILE_C_CALL);
        return 0;
    }
    // The frame keeps its code alive, so the reference is given back at once, and without a call.
    object *code = interpreter.frame_code ? interpreter.frame_code(frame)
                                          : *(object **)((char *)frame + CODE_OFFSET_IN_3_8);
    code->references -= interpreter.frame_code != NULL;
    what == PROFILE_CALL ? enter(callee_of_code(code), code) : leave(callee_of_code(code));
    return 0;
}

// None is immortal where these run. DISABLE takes the event out of that code for good.
static ALWAYS_INLINE object *verdict(bool is_of_interest)
{
    if (LIKELY(is_of_interest))
        return &_Py_NoneStruct;
    Py_IncRef(disable);
    return disable;
}

static object *on_start(UNUSED object *self, object *const *arguments)
{
    return verdict(enter(callee_of_code(arguments[0]), arguments[0]));
}

static object *on_return(UNUSED object *self, object *const *arguments)
{
    return verdict(leave(callee_of_code(arguments[0])));
}

// These cannot be disabled.
static object *on_throw(UNUSED object *self, object *const *arguments)
{
    enter(callee_of_code(arguments[0]), arguments[0]);
    return verdict(true);
}

static object *on_unwind(UNUSED object *self, object *const *arguments)
{
    leave(callee_of_code(arguments[0]));
    return verdict(true);
}

static object *on_call(UNUSED object *self, object *const *arguments)
{
    pass_builtin(arguments[2], true);
    return verdict(true);
}

static object *on_c_return(UNUSED object *self, object *const *arguments)
{
    pass_builtin(arguments[2], false);
    return verdict(true);
}

// Each is named after its event. The last three are for C calls.
enum { C_CALLBACKS = 3 };
static struct method callbacks[] = {
    {"PY_START", (void *)on_start, METHOD_FAST},   {"PY_RESUME", (void *)on_start, METHOD_FAST},
    {"PY_THROW", (void *)on_throw, METHOD_FAST},   {"PY_RETURN", (void *)on_return, METHOD_FAST},
    {"PY_YIELD", (void *)on_return, METHOD_FAST},  {"PY_UNWIND", (void *)on_unwind, METHOD_FAST},
    {"CALL", (void *)on_call, METHOD_FAST},        {"C_RETURN", (void *)on_c_return, METHOD_FAST},
    {"C_RAISE", (void *)on_c_return, METHOD_FAST},
};

static bool succeeded(object *result)
{
    Py_DecRef(result);
    PyErr_Clear();
    return result;
}

static void set_monitoring(bool on)
{
    OWNED object *events = attribute_of(monitoring, "events");
    long long wanted = 0;
    for (size_t i = 0; on && i < COUNT_OF(callbacks) - (options->python_c_calls ? 0 : C_CALLBACKS);
         i++)
        wanted |= number_attribute(events, callbacks[i].name);
    succeeded(PyObject_CallMethod(monitoring, "set_events", "iL", tool_id, wanted));
}

// A callback can be the object's vectorcall itself, which spares a wrapper's checks.
static object *callback_new(struct method *method)
{
    object *callback = PyCFunction_NewEx(method, NULL, NULL);
    const struct type_head *type = callback ? (const struct type_head *)callback->type : NULL;
    if (type && type->vectorcall_offset > 0 && type->vectorcall_offset < type->basic_size)
        *(void **)((char *)callback + type->vectorcall_offset) = method->function;
    return callback;
}

// Those that have no owner by convention, which leaves cProfile and debuggers theirs.
static bool claim_monitoring(void)
{
    OWNED object *events = attribute_of(monitoring, "events");
    disable = attribute_of(monitoring, "DISABLE");
    for (int id = 4; id >= 3 && tool_id < 0; id--)
        tool_id =
            succeeded(PyObject_CallMethod(monitoring, "use_tool_id", "is", id, "kymo")) ? id : -1;
    bool claimed = tool_id >= 0 && disable;
    for (size_t i = 0; claimed && i < COUNT_OF(callbacks); i++)
        claimed = succeeded(PyObject_CallMethod(monitoring, "register_callback", "iLN", tool_id,
                                                number_attribute(events, callbacks[i].name),
                                                callback_new(&callbacks[i])));
    return claimed;
}

bool tracer_prepare(void)
{
    static enum { UNTRIED, READY, REFUSED } state;
    if (state)
        return state == READY;
    options = kymo_source_options();
    has_details = options->python_arguments || options->python_lines;
    bool ready = callees_begin();
    if (ready && interpreter.minor >= 12) {
        Py_IncRef(monitoring = PySys_GetObject("monitoring"));
        ready = monitoring && claim_monitoring();
    }
    if (!ready)
        kymo_source_count(FAILURE_PYTHON);
    state = ready ? READY : REFUSED;
    return ready;
}

void tracer_want(bool begins)
{
    if (!begins && !here.wanted)
        return;
    here.wanted += begins ? 1 : -1u;
    if (options->python || here.wanted != begins)
        return;
    wanting_threads += begins ? 1 : -1u;
    if (!monitoring)
        PyEval_SetProfile(begins ? on_profile_event : NULL, NULL);
    else if (wanting_threads == begins)
        set_monitoring(begins);
}

void tracer_hide(bool begins)
{
    here.hidden += begins ? 1 : -(unsigned)(here.hidden > 0);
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

// The agent calls this as a thread first evaluates a frame.
BRIDGED bool kymo_python_start_thread(void);
bool kymo_python_start_thread(void)
{
    static bool started;
    if (PyErr_Occurred())
        return false;
    if (!tracer_prepare())
        return true;
    if (!EXCHANGE(started, true)) {
        offer_package();
        if (monitoring)
            set_monitoring(true);
    }
    if (!monitoring)
        PyEval_SetProfile(on_profile_event, NULL);
    return true;
}
