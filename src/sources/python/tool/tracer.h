// Follows Python's calls: by sys.monitoring from 3.12 on, and by the profile hook before.
#pragma once
#include "sources/python/tool/callees.h"

// False if this interpreter cannot be traced. The rest may be used only after true.
bool tracer_prepare(void);

// For the calling thread, from now on: traces even without --python; or traces nothing. They nest.
void tracer_want(bool begins);
void tracer_hide(bool begins);
