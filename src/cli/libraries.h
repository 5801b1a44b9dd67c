// The paths of a program's shared libraries.
#pragma once
#include "base/vec.h"

// Those that it loads at its start.
text_vec libraries_of(const char *path);
// Those that are loaded now.
text_vec libraries_of_process(int pid);
