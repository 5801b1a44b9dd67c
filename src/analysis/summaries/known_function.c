#include "analysis/summaries/known_function.h"

#include "bare/text.h"
#include "capture/facts.h"

bool module_is_mpi(const char *name)
{
    return text_after(name, "libmpi") || text_after(name, "liboshmem") ||
           text_after(name, "libsma.") || text_after(name, "libshmem.");
}

bool call_begins_job(const char *name)
{
    return text_equal(name, "MPI_Init") || text_equal(name, "MPI_Init_thread") ||
           text_equal(name, "shmem_init") || text_equal(name, "shmem_init_thread") ||
           text_equal(name, "start_pes");
}

bool call_ends_job(const char *name)
{
    return text_equal(name, "MPI_Finalize") || text_equal(name, "shmem_finalize");
}

bool function_is_mpi(const struct known_function *function)
{
    return function->source && source_is_like_mpi(function->source);
}

bool function_is_runtime(const struct known_function *function)
{
    static const char *const runtime_libraries[] = {
        "libc.so",  "libc-2.",     "libpthread", "ld-",    "libstdc++", "libc++",
        "libgcc_s", "libgfortran", "libgomp",    "libomp", "libiomp"};
    for (size_t i = 0; i < COUNT_OF(runtime_libraries); i++)
        if (text_after(function->module, runtime_libraries[i]))
            return true;
    return function_is_mpi(function) || text_after(function->name, "std::") ||
           text_after(function->name, "__gthread_") || text_after(function->name, "__gnu_cxx::");
}

bool function_is_interpreter(const struct known_function *function)
{
    return function->kind == FUNCTION_CODE &&
           (text_after(function->module, "python") || text_after(function->module, "libpython"));
}

static bool is_installed(const char *path)
{
    static const char *const beginnings[] = {"/usr/lib", "/lib",          "/usr/bin/",
                                             "/bin/",    "/usr/include/", "<frozen"},
                             *const middles[] = {"-packages/", "/lib/python3"};
    bool is = false;
    for (size_t i = 0; i < COUNT_OF(beginnings); i++)
        is |= text_after(path, beginnings[i]) != NULL;
    for (size_t i = 0; i < COUNT_OF(middles); i++)
        is |= strstr(path, middles[i]) != NULL;
    return is;
}

// Code that was compiled from a string, such as NumPy's wrappers or a named tuple's methods,
// belongs to whoever owns the module in which it runs.
static bool is_generated_by_library(const struct catalog *catalog, const struct function_item *item,
                                    const struct known_function *function)
{
    const char *path = catalog_text(catalog, module_at(catalog, item->module)->path);
    return *catalog_text(catalog, item->file) == '<' && *function->module &&
           !text_equal(function->module, "__main__") && (*path != '/' || is_installed(path));
}

static bool is_own(const struct catalog *catalog, const struct function_item *item,
                   const struct known_function *function)
{
    const char *path = catalog_text(catalog, item->kind == FUNCTION_PYTHON
                                                 ? item->file
                                                 : module_at(catalog, item->module)->path);
    return *path && *path != '[' && !is_installed(path) &&
           !is_installed(catalog_text(catalog, item->file)) && !strstr(function->name, "@plt") &&
           ((item->kind == FUNCTION_PYTHON && !is_generated_by_library(catalog, item, function)) ||
            (item->kind == FUNCTION_CODE && !item->source && !function_is_runtime(function) &&
             !function_is_interpreter(function)));
}

static bool starts_with_any(const char *text, const char *const *beginnings)
{
    while (*beginnings && !text_after(text, *beginnings))
        beginnings++;
    return *beginnings;
}

static bool is_of_language_or_system(const struct known_function *function)
{
    static const char *const modules[] = {"libm.so",    "libm-2.",        "libmvec",      "libdl",
                                          "librt",      "libopen-",       "libopen_mpi",  "mca_",
                                          "libpmix",    "libuc",          "libfabric",    "libpsm",
                                          "libevent",   "libhwloc",       "libtbb",       "libcuda",
                                          "libamdhip",  "libhsa",         "libOpenCL",    "libkymo",
                                          "libcupti",   "librocprofiler", "libroctracer", "libpocl",
                                          "libnvidia-", "libamdocl",      "libigdrcl",    NULL};
    const char *file = function->file ? function->file : "";
    if (function->kind == FUNCTION_PYTHON)
        return text_after(file, "<frozen") ||
               (strstr(file, "/lib/python3") && !strstr(file, "-packages/"));
    return function_is_runtime(function) || function_is_interpreter(function) ||
           module_is_mpi(function->module) || starts_with_any(function->module, modules) ||
           strstr(file, "/include/c++/") || text_after(file, "/rustc/") ||
           text_equal(function->name, "_start");
}

static enum relevance relevance_of(const struct known_function *function)
{
    if (text_equal(function->name, INTERPRETER_FRAME_NAME))
        return RELEVANCE_RUNTIME;
    if (*function->name == '[' || *function->module == '[' || strstr(function->name, "@plt"))
        return RELEVANCE_NONE;
    if (is_of_language_or_system(function))
        return RELEVANCE_RUNTIME;
    if (strstr(function->name, "+0x"))
        return RELEVANCE_UNNAMED;
    if (!function->is_own)
        return RELEVANCE_LIBRARY;
    // A comprehension or a lambda is better known by the function that runs it.
    bool is_anonymous = function->kind == FUNCTION_PYTHON && strstr(function->name, "<locals>.<");
    return function->file && !is_anonymous ? RELEVANCE_OWN_SOURCE : RELEVANCE_OWN;
}

void function_classify(struct known_function *function, const struct catalog *catalog,
                       const struct function_item *item)
{
    function->is_own = is_own(catalog, item, function);
    function->relevance = relevance_of(function);
}
