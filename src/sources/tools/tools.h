// Brings the sources that are libraries of their own into the program.
#pragma once
#include "bare/compiler.h"

// Loads one from the agent's folder, and gives that function of it. NULL on failure.
void *tool_load(const char *library, const char *function);

// Whether the program has chosen a tool on its command line or in its code. Call it as Kokkos
// starts.
bool kokkos_has_own_tool(void);
