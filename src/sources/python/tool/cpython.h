// The little of CPython that the tracer needs, declared here so that one build serves every
// version. All of it has stayed the same since 3.8, but for what `struct interpreter` holds.
#pragma once
#include <sys/types.h>

#include "bare/compiler.h"

typedef struct object {
    ssize_t references;
    struct object *type;
} object;

struct type_head {
    object head;
    ssize_t size;
    const char *name;
    ssize_t basic_size, item_size;
    void *free;
    ssize_t vectorcall_offset;
};

struct method {
    const char *name;
    void *function;
    int flags;
    const char *description;
};

enum { METHOD_ONE_ARGUMENT = 8, METHOD_TUPLE = 1, METHOD_FAST = 0x80 };

struct builtin_function {
    object head;
    const struct method *method;
};

struct method_descriptor {
    object head, *type, *name, *qualified_name;
    const struct method *method;
};

struct module_definition {
    object head;
    void *unused[3];
    const char *name, *description;
    ssize_t state_bytes;
    struct method *methods;
    void *more[4];
};

typedef int profile_function(object *context, object *frame, int what, object *argument);

extern object _Py_NoneStruct, PyCFunction_Type, PyMethodDescr_Type, PyCode_Type, PyType_Type,
    PyFunction_Type, PyLong_Type, PyFloat_Type, PyBool_Type, PyUnicode_Type;

void Py_IncRef(object *any);
void Py_DecRef(object *any);
const char *Py_GetVersion(void);
int PyType_IsSubtype(object *type, object *base);
object *PyObject_GetAttrString(object *any, const char *name);
object *PyObject_GetItem(object *any, object *key);
object *PyObject_CallMethod(object *any, const char *name, const char *format, ...);
object *PyErr_Occurred(void);
void PyErr_Clear(void);
void PyErr_Fetch(object **type, object **value, object **traceback);
void PyErr_Restore(object *type, object *value, object *traceback);
const char *PyUnicode_AsUTF8(object *text);
long long PyLong_AsLongLong(object *number);
double PyFloat_AsDouble(object *number);
ssize_t PyTuple_Size(object *tuple);
object *PyTuple_GetItem(object *tuple, ssize_t index);
object *PyDict_New(void);
object *PyDict_GetItemString(object *dictionary, const char *key);
int PyDict_SetItemString(object *dictionary, const char *key, object *value);
int PyDict_Next(object *dictionary, ssize_t *position, object **key, object **value);
object *PyObject_GenericGetDict(object *any, void *context);
object *PyUnicode_FromString(const char *text);
object *PyCFunction_NewEx(struct method *method, object *self, object *module);
object *PyModule_Create2(struct module_definition *definition, int version);
object *PyRun_StringFlags(const char *source, int start, object *globals, object *locals,
                          void *flags);
object *PySys_GetObject(const char *name);
object *PyEval_GetFrame(void);
object *PyEval_GetGlobals(void);
object *PyEval_GetBuiltins(void);
void PyEval_SetProfile(profile_function *function, object *context);

struct interpreter {
    int minor;
    ssize_t extra_index; // of the word that each code object keeps for us
    int (*get_extra)(object *code, ssize_t index, void **extra);
    int (*set_extra)(object *code, ssize_t index, void *extra);
    object *(*frame_code)(object *frame); // NULL in 3.8
};

extern struct interpreter interpreter;

#define OWNED __attribute__((cleanup(object_release)))

static inline void object_release(object **variable)
{
    Py_DecRef(*variable);
}

static inline object *new_none(void)
{
    Py_IncRef(&_Py_NoneStruct);
    return &_Py_NoneStruct;
}

// NULL, with no error left behind, if there is none.
static inline object *attribute_of(object *any, const char *name)
{
    object *value = any ? PyObject_GetAttrString(any, name) : NULL;
    if (!value)
        PyErr_Clear();
    return value;
}

// It lasts as long as the object. "" if that is no text.
static inline const char *text_of(object *text)
{
    const char *bytes = text ? PyUnicode_AsUTF8(text) : NULL;
    if (!bytes)
        PyErr_Clear();
    return bytes ? bytes : "";
}

static inline long long number_attribute(object *any, const char *name)
{
    OWNED object *value = attribute_of(any, name);
    return value && value->type == &PyLong_Type ? PyLong_AsLongLong(value) : 0;
}
