#include "capture/duplicate_names.h"

#include <inttypes.h>

#include "bare/text.h"

struct definition {
    uint64_t group; // a hash of name, module name and kind
    struct catalog *catalog;
    uint32_t function;
    char *path; // NULL if unknown
    const char *tail;
    uint64_t line, column, fingerprint;
};
typedef VEC(struct definition) definition_vec;

struct group {
    struct definition *first, *end;
};

// Compilers name one header by several paths, such as src/../include/a.h.
static char *path_normalized(const char *path)
{
    char *result = text_copy(path), *start = result + (*path == '/'), *end = start;
    for (const char *part = path; *(part += strspn(part, "/")); part += strcspn(part, "/")) {
        size_t size = strcspn(part, "/");
        if (size == 2 && text_after(part, "..")) {
            while (end > start && *--end != '/') {
            }
        } else if (size != 1 || *part != '.') {
            if (end > start)
                *end++ = '/';
            end = mempcpy(end, part, size);
        }
    }
    *end = '\0';
    return result;
}

static const char *path_tail(const char *path, size_t parts)
{
    const char *at = path + strlen(path);
    while (at > path && (at[-1] != '/' || --parts))
        at--;
    return at;
}

static int group_order(const void *left, const void *right)
{
    const struct definition *a = left, *b = right;
    if (a->group != b->group)
        return ORDER_OF(a->group, b->group);
    if (a->catalog != b->catalog)
        return ORDER_OF(a->catalog, b->catalog);
    if (a->line != b->line)
        return ORDER_OF(a->line, b->line);
    // By the path read backwards, so that those with the longest common end are neighbours.
    size_t i = a->path ? strlen(a->path) : 0, j = b->path ? strlen(b->path) : 0;
    for (; i && j; i--, j--)
        if (a->path[i - 1] != b->path[j - 1])
            return ORDER_OF(a->path[i - 1], b->path[j - 1]);
    return ORDER_OF(i, j);
}

// How many of the last parts of their paths tell the definitions of one capture apart. No more
// count, since each node may have its copy of the sources in another folder.
static size_t parts_needed(struct group group)
{
    size_t parts = 1;
    for (const struct definition *a = group.first, *b = a + 1; b < group.end; a++, b++)
        while (a->catalog == b->catalog && a->line == b->line && a->path && b->path &&
               !text_equal(a->path, b->path) &&
               text_equal(path_tail(a->path, parts), path_tail(b->path, parts)))
            parts++;
    return parts;
}

static int place_order(const void *left, const void *right)
{
    const struct definition *a = left, *b = right;
    int by_file = strcmp(a->tail, b->tail);
    return by_file                  ? by_file
           : a->line != b->line     ? ORDER_OF(b->line, a->line)
           : a->column != b->column ? ORDER_OF(b->column, a->column)
                                    : ORDER_OF(a->fingerprint, b->fingerprint);
}

// Sorts by place. What is known less exactly, as from a binary without DWARF, joins a neighbour.
static size_t sort_places(struct group group)
{
    size_t parts = parts_needed(group), count = 0;
    for (struct definition *one = group.first; one < group.end; one++)
        one->tail = one->path ? path_tail(one->path, parts) : "";
    qsort(group.first, (size_t)(group.end - group.first), sizeof *group.first, place_order);
    for (struct definition *one = group.first; one < group.end; one++) {
        bool same_file = one > group.first && text_equal(one->tail, one[-1].tail);
        if (same_file && !one->line)
            one->line = one[-1].line;
        if (same_file && one->line == one[-1].line && !one->column)
            one->column = one[-1].column;
        count += one->path && (!same_file || place_order(one - 1, one));
    }
    return count;
}

static bool needs_columns(struct group group)
{
    for (const struct definition *a = group.first, *b = a + 1; b < group.end; a++, b++)
        if (a->line == b->line && a->column != b->column && text_equal(a->tail, b->tail))
            return true;
    return false;
}

static bool needs_fingerprints(struct group group)
{
    for (const struct definition *a = group.first, *b = a + 1; b < group.end; a++, b++)
        if (a->line == b->line && a->column == b->column && a->fingerprint != b->fingerprint)
            return true;
    return false;
}

static void name_by_place(const struct definition *one, bool with_column, bool with_fingerprint)
{
    struct function_item *item = function_edit(one->catalog, one->function);
    const char *name = catalog_text(one->catalog, item->name);
    SCOPED_BUFFER(longer);
    buffer_print(&longer, "%s (%s", name, one->tail);
    if (one->line)
        buffer_print(&longer, ":%" PRIu64, one->line);
    if (one->line && with_column && one->column)
        buffer_print(&longer, ":%" PRIu64, one->column);
    if (with_fingerprint && one->fingerprint)
        buffer_print(&longer, " #%06" PRIx64, one->fingerprint);
    buffer_print(&longer, ")");
    item->bare_name = item->name;
    item->name = catalog_string(one->catalog, buffer_text(&longer));
}

// A hook knows the function that it reports only by name, so that name stays whole.
static bool join_hooked(struct group group)
{
    const char *source = NULL;
    for (const struct definition *one = group.first; one < group.end && !source; one++)
        if (function_is_hooked(function_at(one->catalog, one->function)))
            source = catalog_text(one->catalog, function_at(one->catalog, one->function)->source);
    for (const struct definition *one = group.first; one < group.end && source; one++)
        function_edit(one->catalog, one->function)->source = catalog_string(one->catalog, source);
    return source;
}

static void disambiguate(struct group group)
{
    if (join_hooked(group) || sort_places(group) < 2)
        return;
    bool with_column = needs_columns(group), with_fingerprint = needs_fingerprints(group);
    for (const struct definition *one = group.first; one < group.end; one++)
        if (one->path)
            name_by_place(one, with_column, with_fingerprint);
}

static void list_definitions(struct catalog *catalog, definition_vec *definitions)
{
    for (uint32_t id = 1; id < function_count(catalog); id++) {
        const struct function_item *item = function_at(catalog, id);
        if (item->kind != FUNCTION_CODE && item->kind != FUNCTION_PYTHON)
            continue;
        if (item->bare_name) {
            function_edit(catalog, id)->name = item->bare_name;
            function_edit(catalog, id)->bare_name = 0;
        }
        const char *name = catalog_text(catalog, item->name),
                   *module = catalog_text(catalog, module_at(catalog, item->module)->name),
                   *path = catalog_text(catalog, item->file ? item->file : item->unit);
        VEC_PUSH(*definitions, {.group = hash_word(hash_bytes(name, strlen(name)) + item->kind) ^
                                         hash_bytes(module, strlen(module)),
                                .catalog = catalog,
                                .function = id,
                                .path = *path ? path_normalized(path) : NULL,
                                .line = item->line,
                                .column = item->column,
                                .fingerprint = item->fingerprint});
    }
}

void disambiguate_function_names(capture_vec *run)
{
    definition_vec all = {0};
    VEC_EACH (capture, *run)
        list_definitions(&capture->catalog, &all);
    VEC_SORT(all, group_order);
    for (size_t first = 0, end = 0; first < all.count; first = end) {
        while (end < all.count && all.items[end].group == all.items[first].group)
            end++;
        if (end - first > 1)
            disambiguate((struct group){.first = all.items + first, .end = all.items + end});
    }
    VEC_EACH (definition, all)
        free(definition->path);
    VEC_FREE(all);
}
