#include "base/error.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>

// Has room for a path of PATH_MAX and as much text again; a longer message is cut.
#define FORMAT_INTO(text, format)                     \
    char text[8192];                                  \
    va_list arguments;                                \
    va_start(arguments, format);                      \
    vsnprintf(text, sizeof(text), format, arguments); \
    va_end(arguments)

struct error *error_with_status(int status, const char *format, ...)
{
    FORMAT_INTO(message, format);
    struct error *error = NEW(struct error);
    *error = (struct error){.status = status, .message = text_copy(message)};
    return error;
}

struct error *error_errno(const char *format, ...)
{
    int number = errno;
    FORMAT_INTO(context, format);
    return error_new("%s: %s", context, strerror(number));
}

struct error *error_wrap(struct error *error, const char *format, ...)
{
    if (!error)
        return NULL;
    FORMAT_INTO(context, format);
    char *message = text_format("%s: %s", context, error->message);
    free(error->message);
    error->message = message;
    return error;
}

void error_free(struct error *error)
{
    if (error)
        free(error->message);
    free(error);
}
