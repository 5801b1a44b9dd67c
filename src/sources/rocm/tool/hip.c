#include "sources/rocm/tool/hip.h"

#include <errno.h>

const struct stream_api hsa_api = {.category = NAME_HSA, .name = API_NAME};

void *hip_function(const char *name)
{
    char path[PATH_MAX];
    void *library = kymo_source_find_library("libamdhip64", path, sizeof path)
                        ? dlopen(path, RTLD_LAZY | RTLD_NOLOAD)
                        : NULL;
    void *function = library ? dlsym(library, name) : NULL;
    dlerror();
    return function;
}

const struct device *hip_device(int ordinal)
{
    static const struct device *devices[MAX_DEVICES];
    static bool is_asked[MAX_DEVICES];
    if ((unsigned)ordinal >= MAX_DEVICES)
        return NULL;
    if (LOAD(is_asked[ordinal]))
        return LOAD(devices[ordinal]);
    int error = errno;
    int (*peek_at_error)(void) = (int (*)(void))hip_function("hipPeekAtLastError");
    int (*get_address)(char *, int, int) =
        (int (*)(char *, int, int))hip_function("hipDeviceGetPCIBusId");
    char address[32];
    // Before HIP 7, each call that succeeds clears the error which the program has yet to ask for.
    if (!peek_at_error || peek_at_error() == 0) {
        if (peek_at_error && get_address && get_address(address, sizeof address, ordinal) == 0)
            STORE(devices[ordinal], node_device_at(address));
        STORE(is_asked[ordinal], true);
    }
    errno = error;
    return LOAD(devices[ordinal]);
}
