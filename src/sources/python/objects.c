#include "sources/python/objects.h"

#include "agent/patching/modules.h"

uint64_t PyObject_GetAttrString(uint64_t object, const char *name);
uint64_t PyObject_CallMethod(uint64_t object, const char *name, const char *format, ...);
uint64_t PyDict_GetItemString(uint64_t dictionary, const char *key);
uint64_t PyEval_GetGlobals(void);
const char *PyUnicode_AsUTF8(uint64_t text);
void Py_DecRef(uint64_t object);
void PyErr_Fetch(uint64_t *type, uint64_t *value, uint64_t *traceback);
void PyErr_Restore(uint64_t type, uint64_t value, uint64_t traceback);

// clang-format off
#define FUNCTIONS(X) \
    X(PyObject_GetAttrString) X(PyObject_CallMethod) X(PyDict_GetItemString) \
    X(Py_DecRef) X(PyEval_GetGlobals) X(PyUnicode_AsUTF8) \
    X(PyErr_Fetch) X(PyErr_Restore)
// clang-format on
#define LOCATE_FUNCTION(function) LOCATE(function, IN_CPYTHON);
#define AND_IS_FOUND(function) &&ORIGINAL(function)
FUNCTIONS(LOCATE_FUNCTION)

static uint64_t interpreter_start, interpreter_end;

static NOINLINE void find_interpreter(void)
{
    const struct module *module =
        module_table_find(modules_acquire(), hook_PyEval_GetGlobals.address);
    if (module) {
        interpreter_start = module->identity.start;
        STORE(interpreter_end, module->identity.end);
    }
    modules_release();
}

bool python_holds(uint64_t address)
{
    uint64_t known = hook_PyEval_GetGlobals.address;
    if (!known)
        return false;
    if (UNLIKELY(known >= LOAD(interpreter_end) || known < interpreter_start))
        find_interpreter();
    return address >= interpreter_start && address < interpreter_end;
}

bool objects_begin(struct python_error *error)
{
    if (!(true FUNCTIONS(AND_IS_FOUND)))
        return false;
    ORIGINAL(PyErr_Fetch)(&error->parts[0], &error->parts[1], &error->parts[2]);
    return true;
}

void objects_end(const struct python_error *error)
{
    ORIGINAL(PyErr_Restore)(error->parts[0], error->parts[1], error->parts[2]);
}

static uint64_t without_error(uint64_t result)
{
    if (!result)
        ORIGINAL(PyErr_Restore)(0, 0, 0);
    return result;
}

uint64_t object_attribute(uint64_t object, const char *name)
{
    return object ? without_error(ORIGINAL(PyObject_GetAttrString)(object, name)) : 0;
}

uint64_t object_call_method(uint64_t object, const char *name)
{
    return object ? without_error(ORIGINAL(PyObject_CallMethod)(object, name, NULL)) : 0;
}

void object_release(uint64_t object)
{
    ORIGINAL(Py_DecRef)(object);
}

static const char *text_of(uint64_t object)
{
    const char *text = object ? ORIGINAL(PyUnicode_AsUTF8)(object) : "";
    return without_error((uintptr_t)text) ? text : "";
}

void object_take_text(uint64_t object, char *text, size_t size)
{
    const char *whole = text_of(object);
    size_t length = MIN(text_length(whole), size - 1);
    // Not in the middle of a character.
    while (length && (whole[length] & 0xc0) == 0x80)
        length--;
    memcpy(text, whole, length);
    text[length] = '\0';
    object_release(object);
}

uint64_t dictionary_find(uint64_t dictionary, const char *key)
{
    return dictionary ? ORIGINAL(PyDict_GetItemString)(dictionary, key) : 0;
}

const char *calling_module_name(void)
{
    return text_of(dictionary_find(ORIGINAL(PyEval_GetGlobals)(), "__name__"));
}
