// A pipe or socket ends for its peer only when every copy is closed, so no process of kymo may keep
// one that is the program's.
#pragma once
#include <stdio.h>

#include "bare/compiler.h"

// Leaves only standard input, output and error, and `kept`.
void close_other_descriptors(const int *kept, size_t count);
void silence_descriptor(int fd);
// Closes our copies of what the program has inherited, but for standard error.
void release_inherited_descriptors(bool keeps_output);

// Like print_line, but a broken pipe or a limit on the size of files does not end kymo.
void print_message(FILE *out, const char *line);
