// String helpers for code that may not call libc.
#pragma once
#include "bare/compiler.h"

static inline size_t text_length(const char *text)
{
    size_t length = 0;
    while (text[length])
        length++;
    return length;
}

// What follows `prefix` in `text`, or NULL if it does not start so.
static inline const char *text_after(const char *text, const char *prefix)
{
    while (*prefix)
        if (*text++ != *prefix++)
            return NULL;
    return text;
}

static inline bool text_equal(const char *a, const char *b)
{
    const char *rest = text_after(a, b);
    return rest && !*rest;
}

static inline const char *text_base_name(const char *path)
{
    const char *name = path;
    for (; *path; path++)
        if (*path == '/')
            name = path + 1;
    return name;
}

// Copies as much as fits before `limit`, ends it with a zero, and returns that zero's place.
static inline char *text_append(char *to, const char *limit, const char *text)
{
    while (*text && to + 1 < limit)
        *to++ = *text++;
    *to = '\0';
    return to;
}
