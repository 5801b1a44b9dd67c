// Names each module as named_modules() of its model does. A module does not know its parent, so a
// model is walked from the top before its first call. All of this needs the GIL.
#pragma once
#include "agent/api/source_api.h"
#include "sources/torch/tool/python.h"

// Modules with one name and class share one, which is never freed.
struct layer {
    struct source_function forward, backward;
    const char *prefix;      // of its children's names
    struct call_path *paths; // by which it has been called
    bool is_model;
};

bool layer_names_begin(object *module_type);
// The module has been given an attribute, which may be a new child.
void layer_names_note_attribute(object *module, object *value);
// NULL for a wrapper, such as DistributedDataParallel.
struct layer *layer_of_module(object *module);
