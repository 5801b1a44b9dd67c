#pragma once
#include "agent/patching/hook.h"

// Whether the runtime that is called has the hooks for GCC's.
bool gomp_is_hooked(const struct hook_call *call);
