// Python functions and lines as places for experiments. The module of one is its source file, and
// its address a key; see wire/sources/python_selection.h.
#pragma once
#include "capture/catalog.h"
#include "wire/sources/python_selection.h"

// `modules` keeps those that it has added, by their path. The location is the function's name.
struct place_item python_place(struct catalog *catalog, struct map *modules,
                               const struct frame_item *frame, bool by_line);

// Stands in for a build id, so that runs from before an edit are left out. The caller frees it.
char *python_source_id(const char *path);

// Whether the file, of code or of source, belongs to Python itself or to an installed package.
bool python_has_installed(const char *path);
