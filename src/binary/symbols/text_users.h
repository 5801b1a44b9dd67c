// Finds a function that has no symbol by a constant text that it uses.
#pragma once
#include "binary/symbols/code_map.h"

// The entries of the functions whose code takes the address of a string that begins with `text`, in
// their order. A compiler may have made several copies of one function. The caller frees them.
number_vec functions_using_text(const struct code_map *map, const char *text);
