#include "sources/tools/tools.h"

#include <dlfcn.h>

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
