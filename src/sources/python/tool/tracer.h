// Follows Python's calls: by sys.monitoring from 3.12 on, and by the profile hook before.
#pragma once
#include "sources/python/tool/callees.h"

// Starts the tracer for the present recording, unless that is done. False if this interpreter
// cannot be traced, or the recording has ended. tracer_want may be used only after true.
bool tracer_prepare(void);

// For the calling thread, from now on: traces even without --python; or traces nothing. They nest.
void tracer_want(bool begins);
void tracer_hide(bool begins);

// For the agent. This one is called with the GIL, whenever C code begins to run Python code or has
// changed a thread's hooks. NULL is the current thread. False if it need not be called again.
EXPORTED bool kymo_python_ensure_hook(void *changed);
// On a thread of the agent's own, after attaching: starts the tracer even if all threads sleep, and
// reports what they are in the middle of.
EXPORTED void kymo_python_report_stacks(void);
