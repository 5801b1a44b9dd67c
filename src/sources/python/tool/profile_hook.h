// Follows calls before 3.12. Each thread has one hook for a profiler and one for a debugger. kymo
// takes the first, and shares it when the program wants it too.
//
// It changes only the hooks' functions, never their objects, so sys.getprofile and sys.gettrace
// give what the program has set.
#pragma once
#include "sources/python/tool/cpython.h"

void profile_hook_switch_all(bool on);
// For the calling thread.
void profile_hook_switch(bool on);
// The thread may be new, or the program may have changed its hooks.
void profile_hook_ensure(thread_state *thread);
