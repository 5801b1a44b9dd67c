// Before 3.11 a code object has no qualified name, so that is worked out from its source.
#pragma once
#include "base/buffer.h"

// NULL unless it is a regular file of a sensible size.
char *python_source_read(struct buffer *scratch, const char *path);

// What Python calls the code `name` that begins at `line` of the file. Only `name` if the file
// cannot be read, or has something else there by now.
char *qualified_name_in_source(const char *path, uint64_t line, const char *name);
