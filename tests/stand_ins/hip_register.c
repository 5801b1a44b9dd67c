// Stands in for rocprofiler-register of ROCm 7.0, which knows the SDK only by its bare name.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>

#include "hip.h"

#define NO_TOOLS 1

typedef int table_taker(const char *name, uint64_t version, uint64_t instance, void **tables,
                        uint64_t count);

static bool is_set(const char *name)
{
    const char *value = getenv(name);
    return value && *value;
}

static table_taker *load_sdk(void)
{
    const char *name = getenv("ROCPROFILER_REGISTER_LIBRARY");
    name = name ? name : "librocprofiler-sdk.so";
    void *take = dlsym(RTLD_DEFAULT, "rocprofiler_set_api_table");
    void *library = take ? NULL : dlopen(name, RTLD_GLOBAL | RTLD_LAZY);
    take = library ? dlsym(library, "rocprofiler_set_api_table") : take;
    if (!take) {
        fprintf(stderr, "rocprofiler_set_api_table not found. Tried to dlopen %s\n", name);
        abort();
    }
    return (table_taker *)take;
}

int rocprofiler_register_library_api_table(const char *name, __attribute__((unused)) void *import,
                                           uint32_t version, void **tables, uint64_t count,
                                           __attribute__((unused)) uint64_t *id)
{
    static table_taker *take;
    if (!take &&
        (dlsym(RTLD_DEFAULT, "rocprofiler_configure") || is_set("ROCP_TOOL_LIBRARIES") ||
         is_set("ROCPROFILER_REGISTER_LIBRARY") || is_set("ROCPROFILER_REGISTER_FORCE_LOAD")))
        take = load_sdk();
    return take ? take(name, version, 0, tables, count) : NO_TOOLS;
}
