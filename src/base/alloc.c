#include "base/alloc.h"

#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

void alloc_fail(void)
{
    fputs("kymo: out of memory\n", stderr);
    _exit(1);
}

static void *checked(void *memory)
{
    if (!memory)
        alloc_fail();
    return memory;
}

void *alloc_zeroed(size_t count, size_t item_bytes)
{
    return checked(calloc(MAX(count, 1), item_bytes));
}

void *alloc_resize(void *memory, size_t count, size_t item_bytes)
{
    return checked(reallocarray(memory, MAX(count, 1), item_bytes));
}

char *text_copy(const char *text)
{
    return checked(strdup(text));
}

char *text_copy_part(const char *text, size_t size)
{
    return checked(strndup(size ? text : "", size));
}

char *text_format(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *text = NULL;
    int size = vasprintf(&text, format, arguments);
    va_end(arguments);
    return checked(size < 0 ? NULL : text);
}
