// Reports the calls that began before tracing did.
#pragma once
#include "bare/compiler.h"

// Those of the running thread or greenlet. With `is_call`, the innermost is about to be reported.
void stack_report_own(bool is_call);
void stacks_report_all(void);
