// Tells by their modules whether a stack's innermost frames are of libc or of OpenMP's runtime.
#pragma once
#include "capture/catalog.h"

bool module_is_libc(const char *file_name);
// Old runtimes report a failed test of a lock like the start of a wait, so the stack must bear a
// wait out.
bool stack_is_in_openmp(const struct catalog *catalog, uint64_t stack);
