// A list of extended regular expressions, of which any may match.
#pragma once
#include <regex.h>

#include "base/error.h"
#include "base/vec.h"

typedef VEC(regex_t) patterns;

MUST_USE struct error *patterns_compile(patterns *compiled, const text_vec *sources);
bool patterns_match(const patterns *compiled, const char *text);
void patterns_free(patterns *compiled);
