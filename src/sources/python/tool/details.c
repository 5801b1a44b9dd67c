#include "sources/python/tool/details.h"

static object *keep(struct details *details, object *owned)
{
    return details->kept[details->kept_count++] = owned;
}

static struct kymo_annotation annotation_for(struct details *details, const char *name,
                                             object *value)
{
    if (type_of(value) == &PyBool_Type)
        return kymo_bool(name, PyLong_AsLongLong(value) != 0);
    if (type_of(value) == &PyFloat_Type)
        return kymo_double(name, PyFloat_AsDouble(value));
    if (type_of(value) == &PyUnicode_Type)
        return kymo_string(name, text_of(value));
    long long number = type_of(value) == &PyLong_Type ? PyLong_AsLongLong(value) : 0;
    if (type_of(value) == &PyLong_Type && !PyErr_Occurred())
        return kymo_int(name, number);
    PyErr_Clear();
    return kymo_string(name,
                       value == &_Py_NoneStruct
                           ? "None"
                           : text_of(keep(details, attribute_of(type_of(value), "__name__"))));
}

static void add_arguments(struct details *details, object *code)
{
    object *names = keep(details, attribute_of(code, "co_varnames")),
           *values = keep(details, attribute_of(PyEval_GetFrame(), "f_locals"));
    long long count =
        number_attribute(code, "co_argcount") + number_attribute(code, "co_kwonlyargcount");
    for (ssize_t i = 0; names && values && i < count && details->count + 1 < MAX_DETAILS; i++) {
        object *name = PyTuple_GetItem(names, i);
        OWNED object *value = name ? PyObject_GetItem(values, name) : NULL;
        if (value) {
            struct kymo_annotation annotation = annotation_for(details, text_of(name), value);
            details->items[details->count++] = annotation;
        }
        PyErr_Clear();
    }
}

void details_gather(struct details *details, const struct callee *callee, object *code)
{
    const struct agent_options *options = kymo_source_options();
    object *error[3];
    PyErr_Fetch(&error[0], &error[1], &error[2]);
    details->count = details->kept_count = 0;
    if (options->python_lines) {
        details->items[details->count++] = kymo_string("file", callee->file);
        details->items[details->count++] = kymo_int("line", callee->line);
    }
    if (options->python_arguments)
        add_arguments(details, code);
    PyErr_Restore(error[0], error[1], error[2]);
}

void details_from_dictionary(struct details *details, object *dictionary)
{
    details->count = details->kept_count = 0;
    object *name, *value;
    for (ssize_t position = 0;
         details->count < MAX_DETAILS && PyDict_Next(dictionary, &position, &name, &value);) {
        struct kymo_annotation annotation = annotation_for(details, text_of(name), value);
        details->items[details->count++] = annotation;
    }
}

void details_release(struct details *details)
{
    while (details->kept_count)
        Py_DecRef(details->kept[--details->kept_count]);
}
