// Code that was compiled from a string. All of it has one file name, such as <string>, so its place
// does not identify it.
#pragma once
#include "sources/python/tool/cpython.h"

bool code_is_generated(object *code);
// A hash of a function's instructions, names and constants that is the same in every process. 0
// once the process has had too many.
uint32_t code_fingerprint(object *code);
