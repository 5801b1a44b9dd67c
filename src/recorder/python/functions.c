#include "recorder/python/functions.h"

#include <inttypes.h>

#include "recorder/python/source_scopes.h"
#include "unwind/python/code.h"

struct described {
    const char *name, *file;
    uint64_t module, line, column, fingerprint, cell;
    int pid;
    bool is_qualified, is_traced;
};

// The modules of the import system have another name until the program imports importlib.
static const char *lasting_name(const char *module)
{
    return !module                                            ? ""
           : text_equal(module, "_frozen_importlib")          ? "importlib._bootstrap"
           : text_equal(module, "_frozen_importlib_external") ? "importlib._bootstrap_external"
                                                              : module;
}

// A cell keeps the first number that it is given. IPython's own files have theirs in their name.
static uint64_t cell_number(struct python_functions *known, const char *file, uint64_t given)
{
    const char *number = text_after(file, "<ipython-input-");
    uint64_t key = hash_bytes(file, strlen(file));
    if (given && !map_get(&known->cells, key))
        map_put(&known->cells, key, given);
    return number ? text_take_number(&number) : map_get(&known->cells, key);
}

// As in IPython's tracebacks.
static void name_cell(struct catalog *catalog, uint32_t id, const struct described *function)
{
    SCOPED_MEMORY char *text = text_format("Cell In[%" PRIu64 "]", function->cell);
    uint32_t cell = catalog_string(catalog, text);
    function_edit(catalog, id)->file = cell;
    if (text_equal(function->name, "<module>"))
        function_edit(catalog, id)->name = cell;
}

// The last part is the line, the column of a lambda, and the fingerprint of generated code, with
// colons between. Only the tracer gives the third, and a name without the second is not qualified.
// The number of a notebook's cell may follow as one more part.
static struct described take_apart(struct python_functions *known, struct catalog *catalog,
                                   char *text)
{
    struct described function = {.name = strsep(&text, NAME_SEPARATOR)};
    uint32_t module_name = catalog_string(catalog, lasting_name(strsep(&text, NAME_SEPARATOR)));
    function.file = text ? strsep(&text, NAME_SEPARATOR) : "";
    if (!(function.module = map_get(&known->modules, module_name)))
        map_put(&known->modules, module_name,
                function.module = module_add(
                    catalog, (struct module_item){.path = catalog_string(catalog, function.file),
                                                  .name = module_name}));
    function.line = text ? strtoull(text, &text, 10) : 0;
    if ((function.is_qualified = text && *text == ':'))
        function.column = strtoull(text + 1, &text, 10);
    if ((function.is_traced = text && *text == ':'))
        function.fingerprint = strtoull(text + 1, &text, 16);
    function.cell = cell_number(
        known, function.file, text && *text == *NAME_SEPARATOR ? strtoull(text + 1, NULL, 10) : 0);
    // IPython compiles each statement of a cell by itself.
    if (function.cell &&
        (text_equal(function.name, "<module>") || text_after(function.name, "<cell line"))) {
        function.name = "<module>";
        function.line = 1;
        function.column = 0;
    }
    return function;
}

// The tracer may know more of a name. Code without a file of its own has only its name to go by.
static uint64_t place_of(const struct described *function)
{
    const char *dot = strrchr(function->name, '.'),
               *name = dot && *function->file && !python_file_is_generated(function->file)
                           ? dot + 1
                           : function->name;
    const uint64_t place[] = {function->module, hash_bytes(function->file, strlen(function->file)),
                              function->line, function->column, hash_bytes(name, strlen(name))};
    return hash_bytes(place, sizeof place);
}

// 3.8, runpy and cProfile keep a script's path as it was typed.
static char *full_path(const struct described *function)
{
    const char *file = function->file;
    SCOPED_MEMORY char *there = *file && *file != '/' && *file != '<'
                                    ? text_format("/proc/%d/cwd/%s", function->pid, file)
                                    : NULL;
    char *path = there ? realpath(there, NULL) : NULL;
    return path ? path : text_copy(file);
}

static uint32_t define(struct catalog *catalog, const struct described *function, uint64_t place)
{
    SCOPED_MEMORY char *path = full_path(function);
    SCOPED_MEMORY char *name = function->is_qualified
                                   ? text_copy(function->name)
                                   : qualified_name_in_source(path, function->line, function->name);
    uint32_t id = catalog_function_at(catalog, name, function->module, FUNCTION_PYTHON, place),
             file = catalog_string(catalog, path), source = catalog_string(catalog, "python");
    struct function_item *item = function_edit(catalog, id);
    item->source = source;
    item->file = file;
    item->line = file ? function->line : 0;
    item->column = function->column;
    return id;
}

// The tracer's name replaces one that a stack has given, but not another of the tracer's.
static uint32_t find_or_define(struct python_functions *known, struct catalog *catalog,
                               const struct described *function)
{
    uint64_t place = place_of(function),
             key = function->is_traced ? hash_word(place + function->fingerprint) ^
                                             hash_bytes(function->name, strlen(function->name))
                                       : place;
    uint32_t id = (uint32_t)map_get(&known->functions, key),
             first_here = (uint32_t)map_get(&known->functions, place);
    if (id)
        return id;
    id = first_here && !map_get(&known->is_traced, first_here) ? first_here
                                                               : define(catalog, function, key);
    map_put(&known->functions, key, id);
    if (!first_here)
        map_put(&known->functions, place, id);
    if (function->is_traced) {
        uint32_t name = catalog_string(catalog, function->name);
        map_put(&known->is_traced, id, true);
        function_edit(catalog, id)->name = name;
        function_edit(catalog, id)->fingerprint = function->fingerprint;
    }
    return id;
}

uint32_t python_function_named(struct python_functions *known, struct catalog *catalog, int pid,
                               char *text)
{
    struct described function = take_apart(known, catalog, text);
    function.pid = pid;
    uint32_t id = find_or_define(known, catalog, &function);
    if (function.cell)
        name_cell(catalog, id, &function);
    return id;
}

void python_functions_free(struct python_functions *known)
{
    map_free(&known->modules);
    map_free(&known->cells);
    map_free(&known->functions);
    map_free(&known->is_traced);
}
