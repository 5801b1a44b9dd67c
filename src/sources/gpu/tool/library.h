// Finds a vendor's library and its functions at run time.
#pragma once
#include <dlfcn.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>

#include "agent/api/source_api.h"

// Takes the copy that the program has, or else one beside `neighbour`, or in a folder relative to
// that, or on the loader's path. The lists end with NULL.
static inline void *library_open(const char *const *names, const char *neighbour,
                                 const char *const *folders)
{
    char home[PATH_MAX], path[2 * PATH_MAX];
    void *library = kymo_source_find_library(names[0], home, sizeof home)
                        ? dlopen(home, RTLD_LAZY | RTLD_NOLOAD)
                        : NULL;
    if (!kymo_source_find_library(neighbour, home, sizeof home))
        *home = '\0';
    *(char *)text_base_name(home) = '\0';
    for (const char *const *folder = folders; !library && *folder; folder++)
        for (const char *const *name = names; !library && *name; name++) {
            snprintf(path, sizeof path, "%s%s%s", **folder == '.' ? home : "", *folder, *name);
            library = **folder != '.' || *home ? dlopen(path, RTLD_LAZY) : NULL;
        }
    dlerror();
    return library;
}

// For a list X(name, parameters) of functions that return an int.
#define VENDOR_FIELD(name, parameters) int(*name) parameters; // NOLINT(bugprone-macro-parentheses)
#define VENDOR_BIND(name, parameters)                                        \
    missing = (*(void **)&vendor.name = dlsym(library, VENDOR_PREFIX #name)) \
                  ? missing                                                  \
                  : VENDOR_PREFIX #name;
