#include "sources/ucx/callers.h"

#include "agent/patching/hook_table.h"
#include "agent/patching/module_image.h"
#include "sources/ucx/functions.h"

// MPI and OpenSHMEM with their plugins, the libraries of collectives, libfabric's providers for
// Intel MPI, and NCCL's network plugins.
#define RUNTIMES                                                                               \
    "libmpi\0libopen-pal\0libopen_mpi\0mca_\0libmca_\0liboshmem\0libsma.\0libshmem.\0libucc\0" \
    "libhcoll\0hmca_\0libsharp\0libfabric\0libmlx-fi\0libucx-fi\0libnccl\0librccl\0"

enum ucx_caller ucx_caller_at(uint64_t address)
{
    const struct module *module = module_table_find(modules_acquire(), address);
    enum ucx_caller caller = !module                                  ? CALLER_PROGRAM
                             : module->identity.flags & MODULE_AGENT  ? CALLER_AGENT
                             : module_has_prefix(module, UCX_MODULES) ? CALLER_UCX
                             : module_has_prefix(module, RUNTIMES)    ? CALLER_RUNTIME
                                                                      : CALLER_PROGRAM;
    modules_release();
    return caller;
}

// Some of MPI's compiler wrappers link every program with UCX, so needing it says too little.
bool module_calls_ucx(const struct module *module)
{
    return module_image_needs(module, UCX_MODULES) && !module_has_prefix(module, RUNTIMES) &&
           module_image_has_name(module, "ucp_");
}

// If no module needs UCX, the program has opened it by itself.
bool only_runtimes_call_ucx(void)
{
    bool has_runtime = false;
    for (const struct module *module = modules_first; module; module = module->next) {
        if (module_calls_ucx(module))
            return false;
        has_runtime |=
            module_has_prefix(module, RUNTIMES) && module_image_needs(module, UCX_MODULES);
    }
    return has_runtime;
}
