// kymo._native, which the package `kymo` loads when the agent is in the process.
#include <dlfcn.h>

#include "kymo/user.h"
#include "sources/python/tool/details.h"
#include "sources/python/tool/tracer.h"
#include "wire/capture_place.h"

#define STABLE_ABI_VERSION 3
#define GIL_NOT_USED ((void *)1)

#define TAKES_NAME(method, call)                               \
    static object *method(UNUSED object *module, object *name) \
    {                                                          \
        call(text_of(name));                                   \
        return new_none();                                     \
    }

TAKES_NAME(end, kymo_region_end)
TAKES_NAME(progress, kymo_progress)
TAKES_NAME(latency_begin, kymo_latency_begin)
TAKES_NAME(latency_end, kymo_latency_end)

// Takes a name and a dictionary.
static object *annotated(object *arguments,
                         void (*call)(const char *, const struct kymo_annotation *, size_t))
{
    struct details details;
    details_from_dictionary(&details, PyTuple_GetItem(arguments, 1));
    call(text_of(PyTuple_GetItem(arguments, 0)), details.items, details.count);
    details_release(&details);
    return new_none();
}

static object *begin(UNUSED object *module, object *arguments)
{
    return annotated(arguments, kymo_region_begin_with);
}

static object *instant(UNUSED object *module, object *arguments)
{
    return annotated(arguments, kymo_instant_with);
}

static object *counter(UNUSED object *module, object *arguments)
{
    kymo_counter(text_of(PyTuple_GetItem(arguments, 0)),
                 PyFloat_AsDouble(PyTuple_GetItem(arguments, 1)));
    return new_none();
}

static object *record(UNUSED object *module, object *on)
{
    PyLong_AsLongLong(on) ? kymo_start() : kymo_stop();
    return new_none();
}

// The capture's path, the run's start and whether recording is stopped; or None.
static object *capture(UNUSED object *module, UNUSED object *nothing)
{
    bool is_stopped;
    const struct capture_place *place = kymo_source_capture(&is_stopped);
    return place
               ? Py_BuildValue("yKi", place->path, (unsigned long long)place->start_ns, is_stopped)
               : new_none();
}

static object *want(UNUSED object *module, object *begins)
{
    if (tracer_prepare())
        tracer_want(PyLong_AsLongLong(begins));
    return new_none();
}

static object *hide(UNUSED object *module, object *begins)
{
    tracer_hide(PyLong_AsLongLong(begins));
    return new_none();
}

EXPORTED object *PyInit__native(void);
object *PyInit__native(void)
{
    static struct method methods[] = {
        {"begin", (void *)begin, METHOD_TUPLE},
        {"end", (void *)end, METHOD_ONE_ARGUMENT},
        {"instant", (void *)instant, METHOD_TUPLE},
        {"counter", (void *)counter, METHOD_TUPLE},
        {"progress", (void *)progress, METHOD_ONE_ARGUMENT},
        {"latency_begin", (void *)latency_begin, METHOD_ONE_ARGUMENT},
        {"latency_end", (void *)latency_end, METHOD_ONE_ARGUMENT},
        {"record", (void *)record, METHOD_ONE_ARGUMENT},
        {"capture", (void *)capture, METHOD_NO_ARGUMENTS},
        {"want", (void *)want, METHOD_ONE_ARGUMENT},
        {"hide", (void *)hide, METHOD_ONE_ARGUMENT},

        {0},
    };
    // The interpreter fills in the head.
    static uint64_t definition[(MOST_HEAD_BYTES + sizeof(struct module_definition)) / 8];
    struct module_definition *body = body_of((object *)definition);
    body->name = "kymo._native";
    body->state_bytes = -1;
    body->methods = methods;
    object *module = PyModule_Create2((object *)definition, STABLE_ABI_VERSION);
    // Otherwise the import would turn the GIL on.
    if (module && interpreter.is_free_threaded) {
        int (*set_gil)(object *, void *) = dlsym(RTLD_DEFAULT, "PyUnstable_Module_SetGIL");
        set_gil(module, GIL_NOT_USED);
    }
    return module;
}
