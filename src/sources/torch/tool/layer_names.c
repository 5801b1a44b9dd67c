#include "sources/torch/tool/layer_names.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "bare/text.h"
#include "bare/vocabulary.h"

#define NAME_BYTES 256
#define MAX_DEPTH 64
// Living models of one class are numbered up to this, and share the last name from there on.
#define MOST_MODELS_OF_CLASS 64

struct known_module {
    struct layer *layer;
    uintptr_t model; // numbered from 1; 0 if the module is not known
};

static struct {
    object *module_type;
    object *modules; // by address: a weak reference, and a struct known_module's two members
    object *layers;  // by text
    object *models;  // by name: a weak reference
    object *parents; // weak references to modules that have new children, oldest first
    bool has_parents;
    uintptr_t model_count;
} names;

bool layer_names_begin(object *module_type)
{
    Py_IncRef(names.module_type = module_type);
    names.modules = PyDict_New();
    names.layers = PyDict_New();
    names.models = PyDict_New();
    names.parents = PyList_New(0);
    return names.modules && names.layers && names.models && names.parents;
}

// None if it is dead.
static object *referent_of(object *reference)
{
    return reference ? PyObject_CallFunctionObjArgs(reference, NULL) : NULL;
}

// Another module may have been at the same address.
static struct known_module find_module(object *module)
{
    OWNED object *key = PyLong_FromVoidPtr(module),
                 *entry = key ? PyObject_GetItem(names.modules, key) : NULL;
    if (!entry || PyWeakref_GetObject(PyTuple_GetItem(entry, 0)) != module) {
        PyErr_Clear();
        return (struct known_module){0};
    }
    return (struct known_module){.layer = PyLong_AsVoidPtr(PyTuple_GetItem(entry, 1)),
                                 .model = (uintptr_t)PyLong_AsVoidPtr(PyTuple_GetItem(entry, 2))};
}

static bool keep_module(object *module, struct known_module known)
{
    OWNED object *key = PyLong_FromVoidPtr(module), *reference = PyWeakref_NewRef(module, NULL),
                 *layer = PyLong_FromVoidPtr(known.layer),
                 *model = PyLong_FromVoidPtr((void *)known.model),
                 *entry =
                     reference && layer && model ? PyTuple_Pack(3, reference, layer, model) : NULL;
    return key && entry && PyObject_SetItem(names.modules, key, entry) == 0;
}

static object *class_name_of(object *module)
{
    OWNED object *type = PyObject_Type(module);
    return attribute_of(type, "__name__");
}

static struct layer *layer_named(const char *name, object *module, bool is_model)
{
    OWNED object *class_name = class_name_of(module);
    struct {
        struct layer layer;
        char forward[2 * NAME_BYTES], backward[2 * NAME_BYTES], prefix[NAME_BYTES + 1];
    } * made;
    char key[sizeof made->forward];
    snprintf(key, sizeof key, "%d%s" NAME_SEPARATOR "%.100s", is_model, name, text_of(class_name));
    OWNED object *known = item_of(names.layers, key);
    if (known)
        return PyLong_AsVoidPtr(known);
    if (!(made = calloc(1, sizeof *made)))
        return NULL;
    snprintf(made->forward, sizeof made->forward, "%s", key + 1);
    snprintf(made->backward, sizeof made->backward, "%s" LAYER_BACKWARD NAME_SEPARATOR "%.100s",
             name, text_of(class_name));
    if (!is_model)
        snprintf(made->prefix, sizeof made->prefix, "%s.", name);
    made->layer = (struct layer){.forward = {.category = NAME_LAYER, .text = made->forward},
                                 .backward = {.category = NAME_LAYER, .text = made->backward},
                                 .prefix = made->prefix,
                                 .is_model = is_model};
    OWNED object *address = PyLong_FromVoidPtr(made);
    if (!address || PyDict_SetItemString(names.layers, key, address))
        PyErr_Clear();
    return &made->layer;
}

// A copy, which no other thread can change. It is read from __dict__, so that none of the program's
// code runs.
static object *children_of(object *module)
{
    OWNED object *attributes = PyObject_GenericGetDict(module, NULL),
                 *children = item_of(attributes, "_modules");
    return is_instance(children, &PyDict_Type) ? PyDict_Copy(children) : NULL;
}

// Wrappers add a part to the names that the model's author does not know them by.
static object *unwrapped(object *module)
{
    static const char *const keys[] = {"_orig_mod", "_fsdp_wrapped_module",
                                       "_checkpoint_wrapped_module"};
    Py_IncRef(module);
    for (int depth = 0; depth < MAX_DEPTH; depth++) {
        OWNED object *children = children_of(module), *class_name = class_name_of(module);
        object *inner =
            strstr(text_of(class_name), "DataParallel") ? item_of(children, "module") : NULL;
        for (size_t i = 0; !inner && i < COUNT_OF(keys); i++)
            inner = item_of(children, keys[i]);
        if (!is_instance(inner, names.module_type)) {
            Py_DecRef(inner);
            break;
        }
        keep_module(module, (struct known_module){.model = UINTPTR_MAX});
        Py_DecRef(EXCHANGE(module, inner));
    }
    return module;
}

// A module keeps its first name, unless it was taken for a model and turns out to be part of one.
// Then all of `former_model` is renamed.
static void name_children(object *module, struct known_module parent, uintptr_t former_model,
                          int depth)
{
    OWNED object *children = depth < MAX_DEPTH ? children_of(module) : NULL;
    object *key, *value;
    for (ssize_t position = 0; children && PyDict_Next(children, &position, &key, &value);) {
        OWNED object *child = is_instance(value, names.module_type) ? unwrapped(value) : NULL;
        struct known_module known = child ? find_module(child) : parent;
        if (known.model == parent.model ||
            (known.layer && !known.layer->is_model && known.model != former_model))
            continue;
        char name[NAME_BYTES];
        snprintf(name, sizeof name, "%s%s", parent.layer->prefix, text_of(key));
        struct known_module named = {.layer = layer_named(name, child, false),
                                     .model = parent.model};
        if (named.layer && keep_module(child, named))
            name_children(child, named, known.model, depth + 1);
    }
}

static bool is_name_of_living_model(const char *name)
{
    OWNED object *reference = item_of(names.models, name), *model = referent_of(reference);
    const struct layer *layer = model ? find_module(model).layer : NULL;
    return layer && layer->is_model;
}

static struct known_module name_model(object *module)
{
    OWNED object *class_name = class_name_of(module), *reference = PyWeakref_NewRef(module, NULL);
    char name[NAME_BYTES];
    snprintf(name, sizeof name, "%s", text_of(class_name));
    for (int number = 2; number <= MOST_MODELS_OF_CLASS && is_name_of_living_model(name); number++)
        snprintf(name, sizeof name, "%s#%d", text_of(class_name), number);
    struct known_module known = {.layer = layer_named(name, module, true),
                                 .model = FETCH_ADD(names.model_count, 1) + 1};
    bool is_kept = known.layer && reference &&
                   !PyDict_SetItemString(names.models, name, reference) &&
                   keep_module(module, known);
    return is_kept ? known : (struct known_module){0};
}

static void name_all_in(object *outer)
{
    OWNED object *module = is_instance(outer, names.module_type) ? unwrapped(outer) : NULL;
    struct known_module known = module ? find_module(module) : (struct known_module){0};
    if (module && !known.model)
        known = name_model(module);
    if (known.layer)
        name_children(module, known, 0, 0);
}

// This is how a model is found whose layers are called from a method other than `forward`.
void layer_names_note_attribute(object *module, object *value)
{
    OWNED object *reference =
        is_instance(value, names.module_type) ? PyWeakref_NewRef(module, NULL) : NULL;
    if (reference && PyList_Append(names.parents, reference) == 0)
        STORE(names.has_parents, true);
    PyErr_Clear();
}

// Newest first, since a parent is given its children after they are made.
static void name_new_children(void)
{
    while (PyObject_Size(names.parents) > 0) {
        OWNED object *reference = PyObject_CallMethod(names.parents, "pop", NULL),
                     *parent = referent_of(reference);
        name_all_in(parent);
        PyErr_Clear();
    }
}

struct layer *layer_of_module(object *module)
{
    if (UNLIKELY(LOAD(names.has_parents)) && EXCHANGE(names.has_parents, false))
        name_new_children();
    struct known_module known = find_module(module);
    if (LIKELY(known.model))
        return known.layer;
    name_all_in(module);
    PyErr_Clear();
    return find_module(module).layer;
}
