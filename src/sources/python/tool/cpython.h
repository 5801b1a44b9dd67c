// The little of CPython that the tracer needs, declared here so that one build serves every
// version. All of it has stayed the same since 3.8, but for what `struct interpreter` holds.
#pragma once
#include <sys/types.h>

#include "bare/compiler.h"

// Every object begins with a head that ends in its type, and that is longer without the GIL. The
// structures below are what follows the head; see body_of.
typedef struct object object;
#define MOST_HEAD_BYTES 32

struct type {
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

enum { METHOD_ONE_ARGUMENT = 8, METHOD_TUPLE = 1, METHOD_NO_ARGUMENTS = 4, METHOD_FAST = 0x80 };

struct builtin_function {
    const struct method *method;
    object *self;
};

struct method_descriptor {
    object *type, *name, *qualified_name;
    const struct method *method;
};

struct module_definition {
    void *unused[3];
    const char *name, *description;
    ssize_t state_bytes;
    struct method *methods;
    void *more[4];
};

typedef struct thread_state thread_state;
typedef int profile_function(object *context, object *frame, int what, object *argument);

extern object _Py_NoneStruct, PyCFunction_Type, PyMethodDescr_Type, PyCode_Type, PyType_Type,
    PyFunction_Type, PyModule_Type, PyLong_Type, PyFloat_Type, PyBool_Type, PyUnicode_Type,
    PyBytes_Type, PyTuple_Type;

void Py_IncRef(object *any);
void Py_DecRef(object *any);
const char *Py_GetVersion(void);
int PyType_IsSubtype(object *type, object *base);
object *PyObject_GetAttrString(object *any, const char *name);
object *PyObject_GetItem(object *any, object *key);
object *PyObject_CallMethod(object *any, const char *name, const char *format, ...);
object *PyIter_Next(object *iterator);
object *PyErr_Occurred(void);
void PyErr_Clear(void);
void PyErr_Fetch(object **type, object **value, object **traceback);
void PyErr_Restore(object *type, object *value, object *traceback);
const char *PyUnicode_AsUTF8(object *text);
char *PyBytes_AsString(object *bytes);
ssize_t PyBytes_Size(object *bytes);
long long PyLong_AsLongLong(object *number);
double PyFloat_AsDouble(object *number);
ssize_t PyTuple_Size(object *tuple);
object *PyTuple_GetItem(object *tuple, ssize_t index);
object *Py_BuildValue(const char *format, ...);
object *PyDict_New(void);
object *PyDict_Copy(object *dictionary);
object *PyDict_GetItemString(object *dictionary, const char *key);
int PyDict_SetItemString(object *dictionary, const char *key, object *value);
int PyDict_Next(object *dictionary, ssize_t *position, object **key, object **value);
object *PyObject_GenericGetDict(object *any, void *context);
object *PyUnicode_FromString(const char *text);
object *PyCFunction_NewEx(struct method *method, object *self, object *module);
object *PyModule_Create2(object *definition, int version);
object *PyRun_StringFlags(const char *source, int start, object *globals, object *locals,
                          void *flags);
object *PySys_GetObject(const char *name);
object *PyEval_GetFrame(void);
object *PyEval_GetGlobals(void);
object *PyEval_GetBuiltins(void);
object *PyObject_CallFunctionObjArgs(object *callable, ...);
object *PyTuple_Pack(ssize_t count, ...);
int PyObject_IsTrue(object *any);
unsigned long PyLong_AsUnsignedLong(object *number);
object *PyImport_GetModuleDict(void);
object *PyModule_GetDict(object *module);
int Py_IsInitialized(void);
int Py_AtExit(void (*function)(void));
int PyGILState_Ensure(void);
void PyGILState_Release(int state);
thread_state *PyGILState_GetThisThreadState(void);
thread_state *PyThreadState_Get(void);
thread_state *PyThreadState_Next(thread_state *thread);
void *PyInterpreterState_Main(void);
thread_state *PyInterpreterState_ThreadHead(void *interpreter_state);

struct thread_state {
    thread_state *previous, *next;
    void *interpreter_state;
};

// The others may have a GIL of their own, and their code objects keep no word for us.
static inline bool is_of_main_interpreter(const thread_state *thread)
{
    return thread->interpreter_state == PyInterpreterState_Main();
}

struct interpreter {
    int minor;
    bool is_free_threaded; // this and the next are known as soon as the library is loaded
    size_t head_bytes;
    ssize_t extra_index; // of the word that each code object keeps for us
    int (*get_extra)(object *code, ssize_t index, void **extra);
    int (*set_extra)(object *code, ssize_t index, void *extra);
    object *(*frame_code)(object *frame);        // NULL in 3.8
    int (*disable_gc)(void), (*enable_gc)(void); // NULL before 3.10
};

extern __attribute__((visibility("hidden"))) struct interpreter interpreter;

static ALWAYS_INLINE void *body_of(const object *any)
{
    return (char *)any + interpreter.head_bytes;
}

static ALWAYS_INLINE object *type_of(const object *any)
{
    return ((object **)body_of(any))[-1];
}

// The frame keeps its code alive, so the reference is given back at once, and without a call.
static ALWAYS_INLINE object *code_of_frame(object *frame)
{
    enum { CODE_OFFSET_IN_3_8 = 32 };
    if (!interpreter.frame_code)
        return *(object **)((char *)frame + CODE_OFFSET_IN_3_8);
    object *code = interpreter.frame_code(frame);
    // From 3.12 on some are immortal, and are not counted.
    if (interpreter.minor < 12)
        --*(ssize_t *)code;
    else
        Py_DecRef(code);
    return code;
}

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

// Drops the result of a call, or else its error.
static inline bool succeeded(object *result)
{
    Py_DecRef(result);
    PyErr_Clear();
    return result;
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
    return value && type_of(value) == &PyLong_Type ? PyLong_AsLongLong(value) : 0;
}
