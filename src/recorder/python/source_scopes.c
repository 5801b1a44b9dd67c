#include "recorder/python/source_scopes.h"

#include <sys/stat.h>

#include "bare/text.h"
#include "base/files.h"

// Larger sources are generated data.
#define MOST_SOURCE_BYTES (4 * MIB)
#define TAB_COLUMNS 8

struct statement {
    uint64_t last_line;
    size_t indent;
    bool is_decorator, is_function;
    const char *name; // of the function or class that it defines, or NULL
    size_t name_size;
};

struct scanner {
    const char *at;
    uint64_t line;
};

static void skip_string(struct scanner *in)
{
    const char quote = *in->at, triple[] = {quote, quote, quote, 0};
    bool is_triple = text_after(in->at, triple);
    for (in->at += is_triple ? 3 : 1; *in->at; in->at++) {
        if (is_triple ? text_after(in->at, triple) != NULL : *in->at == quote) {
            in->at += is_triple ? 3 : 1;
            return;
        }
        in->at += *in->at == '\\' && in->at[1];
        in->line += *in->at == '\n';
    }
}

// Moves to the line break that ends the statement.
static void skip_statement(struct scanner *in)
{
    for (size_t depth = 0; *in->at && (depth || *in->at != '\n');) {
        char byte = *in->at;
        if (byte == '"' || byte == '\'') {
            skip_string(in);
        } else if (byte == '#') {
            in->at += strcspn(in->at, "\n");
        } else {
            depth += byte == '(' || byte == '[' || byte == '{';
            depth -= depth && (byte == ')' || byte == ']' || byte == '}');
            if (byte == '\\' && in->at[1])
                in->at += in->at[1] == '\r' && in->at[2] ? 2 : 1;
            in->line += *in->at++ == '\n';
        }
    }
}

static const char *after_keyword(const char *text, const char *keyword)
{
    const char *rest = text_after(text, keyword);
    return rest && strspn(rest, " \t") ? rest + strspn(rest, " \t") : NULL;
}

static bool statement_next(struct scanner *in, struct statement *statement)
{
    *statement = (struct statement){0};
    while (*in->at && strchr(" \t\f\r\n#", *in->at)) {
        char byte = *in->at;
        in->at += byte == '#' ? strcspn(in->at, "\n") : 1;
        in->line += byte == '\n';
        statement->indent = byte == ' '    ? statement->indent + 1
                            : byte == '\t' ? ALIGN_UP(statement->indent + 1, TAB_COLUMNS)
                                           : 0;
    }
    if (!*in->at)
        return false;
    const char *start = after_keyword(in->at, "async"),
               *function = after_keyword(start ? start : in->at, "def");
    statement->is_decorator = *in->at == '@';
    statement->is_function = function;
    statement->name = function ? function : after_keyword(in->at, "class");
    statement->name_size = statement->name ? strcspn(statement->name, " \t\\(:") : 0;
    skip_statement(in);
    statement->last_line = in->line;
    return true;
}

static char *qualified_name_in(const char *source, uint64_t line, const char *name)
{
    VEC(struct statement) scopes = {0};
    struct scanner in = {.at = source, .line = 1};
    struct statement here;
    // A function begins at its first decorator. A lambda or a comprehension has no statement.
    bool has_statement = *name != '<', found;
    while ((found = statement_next(&in, &here))) {
        while (scopes.count && VEC_LAST(scopes).indent >= here.indent)
            scopes.count--;
        if (here.last_line >= line && !(has_statement && here.is_decorator))
            break;
        if (here.name)
            VEC_PUSH(scopes, here);
    }
    found &= !has_statement || (here.name && here.name_size == strlen(name) &&
                                memcmp(here.name, name, here.name_size) == 0);
    SCOPED_BUFFER(text);
    for (size_t i = 0; found && i < scopes.count; i++)
        buffer_print(&text, "%.*s.%s", (int)scopes.items[i].name_size, scopes.items[i].name,
                     scopes.items[i].is_function ? "<locals>." : "");
    buffer_print(&text, "%s", name);
    VEC_FREE(scopes);
    return text_copy(buffer_text(&text));
}

char *python_source_read(struct buffer *scratch, const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 && S_ISREG(status.st_mode) &&
                   (uint64_t)status.st_size <= MOST_SOURCE_BYTES
               ? file_text(scratch, "%s", path)
               : NULL;
}

char *qualified_name_in_source(const char *path, uint64_t line, const char *name)
{
    SCOPED_BUFFER(scratch);
    const char *source = text_equal(name, "<module>") ? NULL : python_source_read(&scratch, path);
    return source ? qualified_name_in(source, line, name) : text_copy(name);
}
