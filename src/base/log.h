// Messages for the user from code that must go on, and so cannot return an error. That code does
// not print: the command that runs it says how a message is shown.
#pragma once
#include "bare/compiler.h"

// Until this is called, messages are dropped.
void log_set_printer(void (*print)(const char *message));
PRINTF_LIKE(1) void log_message(const char *format, ...);
