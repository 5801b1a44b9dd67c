// A runtime loads its tool as it starts. So one that makes a context or a queue, or launches work,
// and has no back end by then, will never have one. sources/rocm does the same for ROCm.
#include "sources/gpu/runtimes.h"

#include "agent/api/runtime_api.h"
#include "agent/notifiers.h"
#include "agent/patching/modules.h"

bool gpu_library_is_older;

static void notice_module(const struct module *module)
{
    gpu_library_is_older = agent.options.gpu && module->identity.flags & MODULE_RAN_UNOBSERVED;
}

ON(module_load, notice_module, IN_EVERY_SESSION);

static NOINLINE void check(enum gpu_runtime runtime)
{
    static const char *const reasons[] = {
        [RUNTIME_CUDA] = "its driver did not load the tool that CUDA_INJECTION64_PATH names",
        [RUNTIME_OPENCL] = "the program's OpenCL library did not load kymo's layer; that needs the "
                           "ICD loader of ocl-icd 2.3 or of Khronos, from 2021 on"};
    kymo_source_runtime_untraced(runtime,
                                 agent.arguments ? reasons[runtime] : STARTED_BEFORE_ATTACH, "");
}

#define CUDA(function, when) \
    BEFORE(function, check(RUNTIME_CUDA), .modules = "libcuda.\0", .wanted = &(when))
// A program may also be linked with a vendor's library, and no loader.
#define OPENCL(function, when)                                 \
    BEFORE(function, check(RUNTIME_OPENCL), .wanted = &(when), \
           .modules = "libOpenCL\0libpocl.\0libamdocl\0")

// clang-format off
CUDA(cuDevicePrimaryCtxRetain, agent.options.gpu) CUDA(cuCtxCreate_v2, agent.options.gpu)
CUDA(cuCtxCreate_v3, agent.options.gpu) CUDA(cuCtxCreate_v4, agent.options.gpu)
CUDA(cuLaunchKernel, gpu_library_is_older) CUDA(cuLaunchKernel_ptsz, gpu_library_is_older)
CUDA(cuLaunchKernelEx, gpu_library_is_older) CUDA(cuGraphLaunch, gpu_library_is_older)
OPENCL(clCreateCommandQueue, agent.options.gpu) OPENCL(clCreateCommandQueueWithProperties, agent.options.gpu)
OPENCL(clEnqueueNDRangeKernel, gpu_library_is_older)
    // clang-format on
