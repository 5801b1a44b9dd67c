#include "recorder/python/lock_source.h"

#include <ctype.h>

#include "bare/text.h"
#include "recorder/python/source_scopes.h"

// The lines from `first` to `last`, which lie in `scratch`. Empty if the file has fewer.
static text_vec read_lines(struct buffer *scratch, const char *path, uint32_t first, uint32_t last)
{
    text_vec lines = {0};
    char *rest = python_source_read(scratch, path);
    uint32_t number = 1;
    for (; rest && number <= last; number++) {
        char *line = strsep(&rest, "\n");
        line[strcspn(line, "#\r")] = '\0';
        if (number >= first)
            VEC_PUSH(lines, line);
    }
    lines.count = number > last ? lines.count : 0;
    return lines;
}

static bool is_of_name(char character)
{
    return isalnum((unsigned char)character) || (character && strchr("_.[]", character));
}

static char *name_before(const char *line, const char *end)
{
    const char *start = end;
    while (start && start > line && is_of_name(start[-1]))
        start--;
    return start != end && *start != '.' && *start != ']' && end - start < LOCK_NAME_BYTES
               ? text_copy_part(start, (size_t)(end - start))
               : NULL;
}

static size_t indentation(const char *line)
{
    return strspn(line, " \t");
}

char *lock_source_name(const char *path, uint32_t line)
{
    SCOPED_BUFFER(scratch);
    text_vec lines = read_lines(&scratch, path, line, line);
    const char *text = lines.count ? lines.items[0] + indentation(lines.items[0]) : "";
    VEC_FREE(lines);
    const char *statement = text_after(text, "with "), *end = statement;
    while (end && is_of_name(*end))
        end++;
    return end && *end == ':' ? name_before(statement, end)
                              : name_before(text, strstr(text, ".acquire("));
}

static void forget(text_vec *names, const char *name)
{
    VEC_EACH (known, *names) {
        if (text_equal(*known, name)) {
            free(*known);
            *known = names->items[--names->count];
            return;
        }
    }
}

// Lines that are indented further than a later one belong to blocks that have ended, or to other
// functions.
text_vec lock_source_acquired(const char *path, uint32_t first_line, uint32_t line)
{
    SCOPED_BUFFER(scratch);
    text_vec lines = read_lines(&scratch, path, first_line, line), acquired = {0};
    size_t depth = lines.count ? indentation(VEC_LAST(lines)) : 0;
    for (size_t i = lines.count; i--;) {
        char *text = lines.items[i];
        if (indentation(text) > depth || i + 1 == lines.count)
            *text = '\0';
        else if (text[indentation(text)])
            depth = indentation(text);
    }
    VEC_EACH (text, lines) {
        char *name = name_before(*text, strstr(*text, ".acquire("));
        if (name)
            VEC_PUSH(acquired, name);
        SCOPED_MEMORY char *released = name_before(*text, strstr(*text, ".release("));
        if (released)
            forget(&acquired, released);
    }
    VEC_FREE(lines);
    return acquired;
}
