#include "sources/python/tool/monitoring.h"

#include "sources/python/tool/calls.h"

static object *monitoring, *disable;
static int tool_id = -1;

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
    return verdict(!is_tracing(true) || enter(callee_of_code(arguments[0]), arguments[0]));
}

static object *on_return(UNUSED object *self, object *const *arguments)
{
    return verdict(!is_tracing(false) || leave(callee_of_code(arguments[0])));
}

// These cannot be disabled.
static object *on_throw(UNUSED object *self, object *const *arguments)
{
    if (is_tracing(true))
        enter(callee_of_code(arguments[0]), arguments[0]);
    return verdict(true);
}

static object *on_unwind(UNUSED object *self, object *const *arguments)
{
    if (is_tracing(false))
        leave(callee_of_code(arguments[0]));
    return verdict(true);
}

static object *on_call(UNUSED object *self, object *const *arguments)
{
    if (is_tracing(false))
        pass_builtin(arguments[2], true);
    return verdict(true);
}

static object *on_c_return(UNUSED object *self, object *const *arguments)
{
    if (is_tracing(false))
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

static long long event_named(const char *name)
{
    OWNED object *events = attribute_of(monitoring, "events");
    return number_attribute(events, name);
}

void monitoring_switch(bool on)
{
    size_t count = COUNT_OF(callbacks) - (tracer.options->python_c_calls ? 0 : C_CALLBACKS);
    long long wanted = 0;
    for (size_t i = 0; on && i < count; i++)
        wanted |= event_named(callbacks[i].name);
    succeeded(PyObject_CallMethod(monitoring, "set_events", "iL", tool_id, wanted));
}

void monitoring_instrument(object *code)
{
    // Any change to the code's own events makes the interpreter apply the global ones too.
    succeeded(PyObject_CallMethod(monitoring, "set_local_events", "iOL", tool_id, code,
                                  event_named("PY_RETURN")));
    succeeded(PyObject_CallMethod(monitoring, "set_local_events", "iOi", tool_id, code, 0));
}

// A callback can be the object's vectorcall itself, which spares a wrapper's checks.
static object *callback_new(struct method *method)
{
    object *callback = PyCFunction_NewEx(method, NULL, NULL);
    const struct type *type = callback ? body_of(type_of(callback)) : NULL;
    if (type && type->vectorcall_offset > 0 && type->vectorcall_offset < type->basic_size)
        *(void **)((char *)callback + type->vectorcall_offset) = method->function;
    return callback;
}

static bool register_callbacks(bool on)
{
    // Kept for good, since one of them may be running when they are taken out.
    static object *objects[COUNT_OF(callbacks)];
    for (size_t i = 0; i < COUNT_OF(callbacks); i++)
        if ((!objects[i] && !(objects[i] = callback_new(&callbacks[i]))) ||
            !succeeded(PyObject_CallMethod(monitoring, "register_callback", "iLO", tool_id,
                                           event_named(callbacks[i].name),
                                           on ? objects[i] : &_Py_NoneStruct)))
            return false;
    return true;
}

bool monitoring_claim(void)
{
    if (monitoring) {
        // What an earlier recording disabled would stay so.
        succeeded(PyObject_CallMethod(monitoring, "restart_events", NULL));
    } else {
        Py_IncRef(monitoring = PySys_GetObject("monitoring"));
        disable = attribute_of(monitoring, "DISABLE");
    }
    // Those that have no owner by convention, which leaves cProfile and debuggers theirs.
    for (int id = 4; disable && id >= 3 && tool_id < 0; id--)
        tool_id =
            succeeded(PyObject_CallMethod(monitoring, "use_tool_id", "is", id, "kymo")) ? id : -1;
    return tool_id >= 0 && register_callbacks(true);
}

void monitoring_release(void)
{
    monitoring_switch(false);
    register_callbacks(false);
    succeeded(PyObject_CallMethod(monitoring, "free_tool_id", "i", tool_id));
    tool_id = -1;
}
