#include "sources/python/tool/greenlets.h"

#include <search.h>
#include <stdlib.h>

#include "sources/python/tool/calls.h"
#include "sources/python/tool/stacks.h"

typedef object *c_function(object *self, object *arguments);

struct greenlet {
    const object *identity;
    struct hiding hiding; // while it is suspended
};

// Those that have been switched away from, and have not ended.
static PER_THREAD void *known;

static bool is_expected;
static object *package, *is_running; // the latter is greenlet.__bool__, which subclasses change
static c_function *real_settrace, *real_gettrace;

static int greenlet_order(const void *a, const void *b)
{
    const object *left = ((const struct greenlet *)a)->identity,
                 *right = ((const struct greenlet *)b)->identity;
    return (left > right) - (left < right);
}

static struct greenlet *greenlet_find(const object *identity)
{
    struct greenlet **found =
        tfind(&(struct greenlet){.identity = identity}, &known, greenlet_order);
    return found ? *found : NULL;
}

static void leave_greenlet(object *origin)
{
    struct greenlet *greenlet = greenlet_find(origin);
    OWNED object *goes_on = PyObject_CallFunctionObjArgs(is_running, origin, NULL);
    PyErr_Clear();
    if (!goes_on || !PyObject_IsTrue(goes_on)) {
        if (greenlet)
            tdelete(greenlet, &known, greenlet_order);
        free(greenlet);
    } else if (greenlet) {
        greenlet->hiding = here.hiding;
    } else if ((greenlet = malloc(sizeof *greenlet))) {
        *greenlet = (struct greenlet){.identity = origin, .hiding = here.hiding};
        if (!tsearch(greenlet, &known, greenlet_order))
            free(greenlet);
    }
}

static void take_switch(object *origin, object *target)
{
    leave_greenlet(origin);
    const struct greenlet *greenlet = greenlet_find(target);
    here.hiding = greenlet ? greenlet->hiding : (struct hiding){0};
    bool began_unseen = !greenlet && tracer.options->python && PyEval_GetFrame();
    kymo_source_switch((uintptr_t)origin, (uintptr_t)target, !greenlet && !began_unseen);
    if (began_unseen)
        stack_report_own(false);
}

static object *set_trace_function(object *function)
{
    OWNED object *arguments = PyTuple_Pack(1, function);
    return arguments ? real_settrace(package, arguments) : NULL;
}

// `theirs` is the program's function, or None.
static object *on_switch(object *theirs, object *const *arguments)
{
    if (!tracer.is_on || !recorder_is_alive()) {
        succeeded(set_trace_function(theirs));
    } else {
        // A new window of an attach has begun, in which no greenlet has reported its stack yet.
        if (here.epoch != tracer.epoch && tracer.session.is_attached)
            greenlets_forget();
        take_switch(PyTuple_GetItem(arguments[1], 0), PyTuple_GetItem(arguments[1], 1));
    }
    if (theirs == &_Py_NoneStruct)
        return new_none();
    object *result = PyObject_CallFunctionObjArgs(theirs, arguments[0], arguments[1], NULL);
    // The package drops a function that fails, so ours has to be set again.
    if (!result)
        here.epoch--;
    return result;
}

static struct method on_switch_method = {
    .name = "on_switch", .function = (void *)on_switch, .flags = METHOD_FAST};

static bool is_ours(const object *function)
{
    return function && type_of(function) == &PyCFunction_Type &&
           ((const struct builtin_function *)body_of(function))->method == &on_switch_method;
}

// Takes the reference, and gives one.
static object *unwrapped(object *function)
{
    if (!is_ours(function))
        return function;
    object *theirs = ((struct builtin_function *)body_of(function))->self;
    Py_IncRef(theirs);
    Py_DecRef(function);
    return theirs;
}

static object *set_wrapped(object *theirs)
{
    OWNED object *ours = PyCFunction_NewEx(&on_switch_method, theirs, NULL);
    return ours ? set_trace_function(ours) : NULL;
}

static object *settrace(object *self, object *arguments)
{
    return unwrapped(tracer.is_on && PyTuple_Size(arguments) == 1
                         ? set_wrapped(PyTuple_GetItem(arguments, 0))
                         : real_settrace(self, arguments));
}

static object *gettrace(object *self, object *nothing)
{
    return unwrapped(real_gettrace(self, nothing));
}

static struct builtin_function *builtin_in(object *members, const char *name, int flags)
{
    object *member = PyDict_GetItemString(members, name);
    struct builtin_function *function =
        member && type_of(member) == &PyCFunction_Type ? body_of(member) : NULL;
    return function && function->method->flags == flags ? function : NULL;
}

// The object stays, since the program may hold it already. Gives what it did before.
static c_function *redirect(struct builtin_function *function, struct method *copy, c_function *to)
{
    c_function *before = (c_function *)function->method->function;
    *copy = *function->method;
    copy->function = (void *)to;
    function->method = copy;
    return before;
}

// False while its import goes on.
static bool look_for_package(void)
{
    static struct method copies[2];
    object *module = PyDict_GetItemString(PyImport_GetModuleDict(), "greenlet");
    if (!module || type_of(module) != &PyModule_Type)
        return true;
    object *members = PyModule_GetDict(module);
    struct builtin_function *set = builtin_in(members, "settrace", METHOD_TUPLE),
                            *get = builtin_in(members, "gettrace", METHOD_NO_ARGUMENTS);
    if (!set || !get) {
        OWNED object *spec = attribute_of(module, "__spec__"),
                     *is_loading = attribute_of(spec, "_initializing");
        return !is_loading || PyObject_IsTrue(is_loading) != 1;
    }
    if (!(is_running = attribute_of(PyDict_GetItemString(members, "greenlet"), "__bool__")))
        return true;
    Py_IncRef(package = set->self);
    real_settrace = redirect(set, &copies[0], settrace);
    real_gettrace = redirect(get, &copies[1], gettrace);
    tracer.epoch++;
    return true;
}

void greenlets_expect(void)
{
    if (real_settrace)
        return;
    is_expected = true;
    here.epoch = tracer.epoch - 1;
}

void greenlets_follow(void)
{
    if (is_expected && (is_expected = !look_for_package()))
        here.epoch = tracer.epoch - 1;
    if (!real_settrace)
        return;
    OWNED object *present = real_gettrace(package, NULL);
    succeeded(present && !is_ours(present) ? set_wrapped(present) : NULL);
}

void greenlets_forget(void)
{
    tdestroy(known, free);
    known = NULL;
}
