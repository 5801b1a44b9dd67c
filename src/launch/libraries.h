// The paths of a program's shared libraries.
#pragma once
#include "base/vec.h"

// The libraries that the program loads at its start.
text_vec libraries_of(const char *path);
// The libraries that are mapped in a process now.
text_vec libraries_of_process(int pid);
