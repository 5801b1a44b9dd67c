// Gives each thread of the threading module its Python name.
#pragma once
#include "bare/compiler.h"

// For the threads that were there before an attach. It takes the GIL on a thread of its own.
void thread_names_report_running(void);
