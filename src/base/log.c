#include "base/log.h"

#include <limits.h>
#include <stdarg.h>
#include <stdio.h>

static void (*printer)(const char *message);

void log_set_printer(void (*print)(const char *message))
{
    printer = print;
}

void log_message(const char *format, ...)
{
    // A message names a path or two. Anything longer is cut.
    char message[PATH_MAX];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    if (printer)
        printer(message);
}
