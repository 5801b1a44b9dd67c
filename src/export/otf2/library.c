#include "export/otf2/library.h"

#include <dlfcn.h>

struct otf2_library otf2;

static void *find(void *library, const char *name, const char **lacking)
{
    void *function = dlsym(library, name);
    *lacking = function ? *lacking : name;
    return function;
}

struct error *otf2_load(const char *soname)
{
    void *library = dlopen(soname, RTLD_NOW);
    if (!library)
        return error_new("the format otf2 needs OTF2's library: %s", dlerror());
    const char *lacking = NULL;
#define BIND_FUNCTION(name) otf2.name = find(library, "OTF2_" #name, &lacking);
#define BIND_DEFINITION(name) \
    otf2.define.name = find(library, "OTF2_GlobalDefWriter_Write" #name, &lacking);
#define BIND_EVENT(name) otf2.event.name = find(library, "OTF2_EvtWriter_" #name, &lacking);
    OTF2_ARCHIVE_FUNCTIONS(BIND_FUNCTION)
    OTF2_DEFINITIONS(BIND_DEFINITION)
    OTF2_EVENTS(BIND_EVENT)
    return lacking ? error_new("the format otf2 needs OTF2 3, but %s lacks %s", soname, lacking)
                   : NULL;
}
