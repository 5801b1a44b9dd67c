#include "sources/tools/tools.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <unistd.h>

#include "agent/api/source_api.h"
#include "agent/patching/hook.h"
#include "agent/session.h"

LOCATE(dlopen, .modules = "libc.so\0libdl\0");
LOCATE(dlsym, .modules = "libc.so\0libdl\0");

void *tool_load(const char *library, const char *function)
{
    char path[PATH_MAX];
    kymo_source_path(path, sizeof path, library);
    void *loaded = ORIGINAL(dlopen) && ORIGINAL(dlsym) ? ORIGINAL(dlopen)(path, RTLD_LAZY) : NULL;
    return loaded ? ORIGINAL(dlsym)(loaded, function) : NULL;
}

bool rocm_has_sdk(void)
{
    static const char *const names[] = {"librocprofiler-sdk.so", "librocprofiler-sdk.so.1",
                                        "librocprofiler-sdk.so.0"};
    char path[PATH_MAX];
    if (!kymo_source_find_library("librocprofiler-register", path, sizeof path))
        return false;
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        text_append((char *)text_base_name(path), path + sizeof path, names[i]);
        if (SYS(faccessat, AT_FDCWD, path, R_OK) == 0)
            return true;
    }
    return kymo_source_find_library(names[0], path, sizeof path);
}
