// Recognizes a function by the strings that its code refers to. That needs no symbol, and does not
// depend on where a linker has put the strings.
#pragma once
#include "bare/compiler.h"

// Whether the function around `address` refers to a string that begins with one of `texts`. Each of
// those is ended by a zero; then comes another zero.
bool function_mentions(uint64_t address, const char *texts);
