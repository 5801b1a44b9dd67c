// Gives each Python function one item of the catalog, whether the tracer or a stack has named it.
#pragma once
#include "capture/catalog.h"

struct python_functions {
    struct map modules;   // by name
    struct map cells;     // the number of a notebook's cell, by the hash of its file
    struct map functions; // by place, and by that with the tracer's name
    struct map is_traced; // by function
};

// `text` is in the form of NAME_PYTHON, and is taken apart. It comes from process `pid`.
uint32_t python_function_named(struct python_functions *known, struct catalog *catalog, int pid,
                               char *text);
void python_functions_free(struct python_functions *known);
