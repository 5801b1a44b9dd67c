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

// Writes its digits, of which there are at most ten, and a zero.
static inline void text_append_number(char *to, unsigned number)
{
    for (unsigned scale = 1000000000; scale; scale /= 10)
        if (number >= scale || scale == 1)
            *to++ = (char)('0' + number / scale % 10);
    *to = '\0';
}

// The next number in the text, which it moves past.
static inline uint64_t text_take_number(const char **at)
{
    uint64_t number = 0;
    while (**at && (**at < '0' || **at > '9'))
        ++*at;
    for (; **at >= '0' && **at <= '9'; ++*at)
        number = number * 10 + (uint64_t)(**at - '0');
    return number;
}
