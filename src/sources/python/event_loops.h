// Times the callbacks of asyncio's event loops, and names the task that each one runs.
#pragma once

// Starts that as soon as the interpreter's library is relocated, which nothing announces. It costs
// one test from then on.
void event_loops_watch(void);
