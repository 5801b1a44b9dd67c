// Finds kymo's own files, by their place relative to this program.
#pragma once
#include "base/error.h"

#define AGENT_NAME "libkymo.so"

// The folder above the program's. The caller frees it.
char *installation_prefix(void);
// A path to the agent that the loader can preload. The caller frees it.
MUST_USE struct error *agent_locate(char **path);
