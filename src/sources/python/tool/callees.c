#include "sources/python/tool/callees.h"

#include <dlfcn.h>
#include <regex.h>
#include <search.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "bare/text.h"
#include "sources/python/tool/generated.h"
#include "sources/python/tool/lock.h"

#define CODE_IS_FUNCTION 1 // CO_OPTIMIZED
#define MAX_CLASS_DEPTH 3

struct interpreter interpreter;
struct callee *recent_callees[RECENT_CALLEES];
// Callees are reused but never freed, since another thread may just be looking at a recent one.
static struct callee *spares;
static struct callee unknown = {.treatment = SKIPPED};

static struct filter {
    char kind;
    regex_t pattern;
} * filters;
static size_t filter_count;
static unsigned recordings;
static void (*on_new_code)(const char *module);

// Only with the lock, so that one thread at a time takes from the list.
static struct callee *callee_new(void)
{
    struct callee *callee = LOAD(spares);
    while (callee && !COMPARE_SWAP(spares, callee, callee->next_spare)) {
    }
    return callee ? memset(callee, 0, sizeof *callee) : calloc(1, sizeof *callee);
}

// The collector may call it with the world stopped, so it takes no lock.
static void callee_free(void *extra)
{
    struct callee *callee = extra;
    if (!callee)
        return;
    STORE(callee->code, NULL);
    free(callee->qualified_name);
    free((char *)callee->function.text);
    free((char *)callee->file);
    callee->next_spare = LOAD(spares);
    while (!COMPARE_SWAP(spares, callee->next_spare, callee)) {
    }
}

void callees_reset(void)
{
    recordings++;
    memset(recent_callees, 0, sizeof recent_callees);
    while (filter_count)
        regfree(&filters[--filter_count].pattern);
    for (const char *at = kymo_source_options()->python_filters; *at; at += strlen(at) + 1) {
        struct filter *more = realloc(filters, (filter_count + 1) * sizeof *filters);
        if (!more)
            return;
        filters = more;
        filters[filter_count].kind = *at;
        filter_count +=
            regcomp(&filters[filter_count].pattern, at + 1, REG_EXTENDED | REG_NOSUB) == 0;
    }
}

static void *find_either(const char *name, const char *older_name)
{
    void *function = dlsym(RTLD_DEFAULT, name);
    return function ? function : dlsym(RTLD_DEFAULT, older_name);
}

bool interpreter_is_supported(void)
{
    const char *version = Py_GetVersion();
    return *version == '3' && strtol(version + 2, NULL, 10) >= 8;
}

bool callees_begin(void (*callback)(const char *module))
{
    on_new_code = callback;
    ssize_t (*request_index)(void (*)(void *)) =
        find_either("PyUnstable_Eval_RequestCodeExtraIndex", "_PyEval_RequestCodeExtraIndex");
    interpreter = (struct interpreter){
        .is_free_threaded = interpreter.is_free_threaded,
        .head_bytes = interpreter.head_bytes,
        .minor = (int)strtol(Py_GetVersion() + 2, NULL, 10),
        .get_extra = find_either("PyUnstable_Code_GetExtra", "_PyCode_GetExtra"),
        .set_extra = find_either("PyUnstable_Code_SetExtra", "_PyCode_SetExtra"),
        .frame_code = dlsym(RTLD_DEFAULT, "PyFrame_GetCode"),
        .disable_gc = dlsym(RTLD_DEFAULT, "PyGC_Disable"),
        .enable_gc = dlsym(RTLD_DEFAULT, "PyGC_Enable"),
    };
    return interpreter_is_supported() && request_index && interpreter.get_extra &&
           interpreter.set_extra && (interpreter.extra_index = request_index(callee_free)) >= 0;
}

enum match { NO_FILTER, MISSES, MATCHES };

static enum match match(char kind, const char *text, const char *other_text)
{
    enum match result = NO_FILTER;
    for (const struct filter *filter = filters;
         filter < filters + filter_count && result != MATCHES; filter++)
        if (filter->kind == kind)
            result = regexec(&filter->pattern, text, 0, NULL, 0) == 0 ||
                             regexec(&filter->pattern, other_text, 0, NULL, 0) == 0
                         ? MATCHES
                         : MISSES;
    return result;
}

// Restrict, then include, then exclude; functions before modules.
static enum treatment decide(const char *qualified_name, const char *name, const char *module,
                             const char *file)
{
    if (match(FILTER_RESTRICT, qualified_name, name) == MISSES)
        return SKIPPED;
    if (match(FILTER_INCLUDE, qualified_name, name) == MATCHES)
        return TRACED;
    if (match(FILTER_EXCLUDE, qualified_name, name) == MATCHES)
        return HIDES_CALLEES;
    if (match(FILTER_MODULE_RESTRICT, module, file) == MISSES)
        return SKIPPED;
    return match(FILTER_MODULE_INCLUDE, module, file) != MATCHES &&
                   match(FILTER_MODULE_EXCLUDE, module, file) == MATCHES
               ? SKIPPED
               : TRACED;
}

static void callee_name(struct callee *callee, const char *qualified_name, const char *name,
                        const char *module, const char *file, uint32_t fingerprint)
{
    char *text = NULL;
    bool named =
        asprintf(&text,
                 "%.900s" NAME_SEPARATOR "%.900s" NAME_SEPARATOR "%.2000s" NAME_SEPARATOR
                 "%d:%d:%x",
                 qualified_name, module, file, callee->line, callee->column, fingerprint) >= 0;
    free((char *)callee->function.text);
    free((char *)callee->file);
    callee->recording = recordings;
    callee->function =
        (struct source_function){.category = NAME_PYTHON, .text = named ? text : NULL};
    callee->file = strdup(file);
    bool is_ours = text_equal(module, "kymo") || text_after(module, "kymo.");
    callee->treatment = named && !is_ours ? decide(qualified_name, name, module, file) : SKIPPED;
}

static struct callee *callee_attach(object *code)
{
    struct callee *callee = NULL;
    interpreter.get_extra(code, interpreter.extra_index, (void **)&callee);
    if (callee || !(callee = callee_new()))
        return callee;
    if (interpreter.set_extra(code, interpreter.extra_index, callee) == 0)
        return callee;
    PyErr_Clear();
    callee_free(callee);
    return NULL;
}

// Before 3.11 a code object has no qualified name, but it holds the code of what it defines.
static void name_children(object *code, const char *qualified_name)
{
    OWNED object *constants = attribute_of(code, "co_consts");
    bool is_function = number_attribute(code, "co_flags") & CODE_IS_FUNCTION;
    const char *last_part = strrchr(qualified_name, '.');
    last_part = last_part ? last_part + 1 : qualified_name;
    bool is_module = text_equal(qualified_name, "<module>"),
         has_locals = is_function && (*last_part != '<' || text_equal(last_part, "<lambda>"));
    for (ssize_t i = 0; constants && i < PyTuple_Size(constants); i++) {
        object *child = PyTuple_GetItem(constants, i);
        struct callee *callee = type_of(child) == &PyCode_Type ? callee_attach(child) : NULL;
        if (!callee || callee->qualified_name)
            continue;
        OWNED object *name = attribute_of(child, "co_name");
        if (asprintf(&callee->qualified_name, "%s%s%s", is_module ? "" : qualified_name,
                     is_module    ? ""
                     : has_locals ? ".<locals>."
                                  : ".",
                     text_of(name)) < 0)
            callee->qualified_name = NULL;
        else
            name_children(child, callee->qualified_name);
    }
}

// A generator, such as dataclasses, makes a function inside another one, and then renames it.
static bool may_be_renamed(object *code, const char *qualified_name)
{
    return qualified_name && strstr(qualified_name, "<locals>") && code_is_generated(code);
}

// Names the functions that a module's globals lead to: for one that ran before tracing began, and
// for those that were renamed.
static void name_members(object *members, const char *module, unsigned depth)
{
    static const char *const wrappers[] = {"staticmethod", "classmethod", "property"};
    // Without the GIL, another thread could free the values meanwhile.
    OWNED object *copy = members && interpreter.is_free_threaded ? PyDict_Copy(members) : NULL;
    members = interpreter.is_free_threaded ? copy : members;
    object *value;
    for (ssize_t position = 0; members && PyDict_Next(members, &position, NULL, &value);) {
        OWNED object *kind = attribute_of(type_of(value), "__name__"), *inner = NULL;
        for (size_t i = 0; i < COUNT_OF(wrappers) && !inner; i++)
            inner = text_equal(text_of(kind), wrappers[i])
                        ? attribute_of(value, i == 2 ? "fget" : "__func__")
                        : NULL;
        object *member = inner ? inner : value;
        if (type_of(member) == &PyFunction_Type) {
            OWNED object *code = attribute_of(member, "__code__"),
                         *qualified_name = attribute_of(member, "__qualname__"),
                         *own_name = attribute_of(code, "co_name"),
                         *name = attribute_of(member, "__name__");
            struct callee *callee =
                code && text_equal(text_of(own_name), text_of(name)) ? callee_attach(code) : NULL;
            if (callee && may_be_renamed(code, callee->qualified_name))
                free(EXCHANGE(callee->qualified_name, NULL));
            if (callee && !callee->qualified_name &&
                (callee->qualified_name = strdup(text_of(qualified_name))))
                name_children(code, callee->qualified_name);
        } else if (depth < MAX_CLASS_DEPTH && PyType_IsSubtype(type_of(member), &PyType_Type)) {
            OWNED object *dictionary = PyObject_GenericGetDict(member, NULL);
            PyErr_Clear();
            if (dictionary &&
                text_equal(text_of(PyDict_GetItemString(dictionary, "__module__")), module))
                name_members(dictionary, module, depth + 1);
        }
    }
}

// One line can define several lambdas. Their first instructions have no place, or an empty one.
static int first_column(object *code)
{
    enum { MOST_TRIED = 16, START_COLUMN = 2, END_COLUMN = 3 };
    OWNED object *positions = PyObject_CallMethod(code, "co_positions", NULL);
    for (int tried = 0; positions && tried < MOST_TRIED; tried++) {
        OWNED object *position = PyIter_Next(positions);
        if (!position)
            break;
        object *end = PyTuple_GetItem(position, END_COLUMN);
        if (type_of(end) == &PyLong_Type && PyLong_AsLongLong(end))
            return (int)PyLong_AsLongLong(PyTuple_GetItem(position, START_COLUMN)) + 1;
    }
    PyErr_Clear();
    return 0;
}

static struct callee *callee_describe(object *code, object *globals)
{
    object *error[3];
    PyErr_Fetch(&error[0], &error[1], &error[2]);
    struct callee *callee = callee_attach(code);
    if (callee) {
        OWNED object *name = attribute_of(code, "co_name"),
                     *file = attribute_of(code, "co_filename"),
                     *qualified_name =
                         interpreter.minor >= 11 ? attribute_of(code, "co_qualname") : NULL;
        const char *module = text_of(globals ? PyDict_GetItemString(globals, "__name__") : NULL);
        // multiprocessing runs the main module again under this name.
        module = text_equal(module, "__mp_main__") ? "__main__" : module;
        on_new_code(module);
        const char *best = callee->qualified_name ? callee->qualified_name
                           : qualified_name       ? text_of(qualified_name)
                                                  : NULL;
        if (*text_of(name) != '<' && (!best || may_be_renamed(code, best)))
            name_members(globals, module, 0);
        best = callee->qualified_name ? callee->qualified_name
                                      : text_of(qualified_name ? qualified_name : name);
        if (!qualified_name)
            name_children(code, best);
        callee->line = (int)number_attribute(code, "co_firstlineno");
        if (qualified_name && *text_of(name) == '<' && !text_equal(text_of(name), "<module>"))
            callee->column = first_column(code);
        bool needs_fingerprint =
            number_attribute(code, "co_flags") & CODE_IS_FUNCTION && code_is_generated(code);
        callee_name(callee, best, text_of(name), module, text_of(file),
                    needs_fingerprint ? code_fingerprint(code) : 0);
    }
    PyErr_Restore(error[0], error[1], error[2]);
    return callee;
}

struct callee *callee_look_up(object *code, object *globals)
{
    TRACER_LOCKED;
    struct callee *callee = NULL;
    interpreter.get_extra(code, interpreter.extra_index, (void **)&callee);
    if ((!callee || callee->recording != recordings) &&
        !(callee = callee_describe(code, globals ? globals : PyEval_GetGlobals())))
        return &unknown;
    STORE(callee->code, code);
    STORE(*recent_callee(code), callee);
    return callee;
}

struct builtin {
    const struct method *method;
    struct callee callee;
};

static int builtin_order(const void *a, const void *b)
{
    const struct method *left = ((const struct builtin *)a)->method,
                        *right = ((const struct builtin *)b)->method;
    return (left > right) - (left < right);
}

struct callee *callee_of_builtin(object *callable)
{
    static void *known;
    struct builtin wanted = {.method = type_of(callable) == &PyMethodDescr_Type
                                           ? ((struct method_descriptor *)body_of(callable))->method
                                       : PyType_IsSubtype(type_of(callable), &PyCFunction_Type)
                                           ? ((struct builtin_function *)body_of(callable))->method
                                           : NULL};
    if (!wanted.method)
        return NULL;
    TRACER_LOCKED;
    struct builtin **found = tfind(&wanted, &known, builtin_order), *builtin;
    if (found && (*found)->callee.recording == recordings)
        return &(*found)->callee;
    if (!(builtin = found ? *found : calloc(1, sizeof *builtin)))
        return NULL;
    object *error[3];
    PyErr_Fetch(&error[0], &error[1], &error[2]);
    OWNED object *qualified_name = attribute_of(callable, "__qualname__"),
                 *module = attribute_of(callable, "__module__");
    builtin->method = wanted.method;
    callee_name(&builtin->callee, text_of(qualified_name), wanted.method->name,
                *text_of(module) ? text_of(module) : "builtins", "", 0);
    PyErr_Restore(error[0], error[1], error[2]);
    tsearch(builtin, &known, builtin_order);
    return &builtin->callee;
}
