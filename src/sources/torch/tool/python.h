// What this tool needs of CPython beyond the tracer's declarations. It uses no object's layout, and
// so serves free-threaded builds too.
#pragma once
#include "sources/python/tool/cpython.h"

extern object PyDict_Type;

object *PyObject_Type(object *any);
ssize_t PyObject_Size(object *any);
int PyObject_SetItem(object *any, object *key, object *value);
object *PySequence_GetItem(object *sequence, ssize_t index);
object *PyMapping_GetItemString(object *mapping, const char *key);
object *PyList_New(ssize_t size);
int PyList_Append(object *list, object *item);
object *PyLong_FromVoidPtr(void *pointer);
void *PyLong_AsVoidPtr(object *number);
object *PyWeakref_NewRef(object *any, object *callback);
object *PyWeakref_GetObject(object *reference); // borrowed, and so only for comparing

static inline bool is_instance(object *any, object *type)
{
    OWNED object *own = any ? PyObject_Type(any) : NULL;
    return own && PyType_IsSubtype(own, type);
}

// NULL, with no error left behind, if there is none.
static inline object *item_of(object *mapping, const char *key)
{
    object *value = mapping ? PyMapping_GetItemString(mapping, key) : NULL;
    if (!value)
        PyErr_Clear();
    return value;
}
