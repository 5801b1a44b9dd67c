// The kernels of tests/gpu_bundle for the stand-in of CUDA, and a tracer that goes wrong in the way
// that PRETENDED_FAULT names.
#include <stdio.h>
#include <stdlib.h>

#include "cuda_tools.h"

static const struct cuda_tool *sound_tool;

static bool has_fault(const char *name)
{
    const char *fault = getenv("PRETENDED_FAULT");
    return fault && strcmp(fault, name) == 0;
}

static void on_work(const struct cuda_work *sound)
{
    static uint64_t last_end_ns;
    struct cuda_work work = *sound;
    uint64_t ns = work.end_ns - work.start_ns;
    if (has_fault("deaf"))
        return;
    if (has_fault("twice"))
        sound_tool->on_work(&work);
    if (has_fault("half times"))
        work.end_ns -= ns / 2;
    if (has_fault("early clock"))
        work.end_ns = (work.start_ns -= 1000000000) + ns;
    if (has_fault("in turn") && work.start_ns < last_end_ns)
        work.end_ns = (work.start_ns = last_end_ns) + ns;
    last_end_ns = work.end_ns;
    work.stream = has_fault("one stream") ? 7 : work.stream;
    work.correlation = has_fault("no launch") ? 0 : work.correlation;
    work.amount /= has_fault("half bytes") ? 2 : 1;
    if (has_fault("all pinned"))
        work.from_memory = CUPTI_ACTIVITY_MEMORY_KIND_PINNED;
    sound_tool->on_work(&work);
}

// A tool has come by the end of the first call, if at all.
__attribute__((constructor)) static void interpose(void)
{
    static struct cuda_tool faulty;
    if (!getenv("PRETENDED_FAULT") || cudaGetLastError() || !cuda_tool)
        return;
    if (has_fault("noisy"))
        puts("noise");
    if (has_fault("fatal"))
        exit(1);
    sound_tool = cuda_tool;
    faulty = (struct cuda_tool){cuda_tool->on_event, on_work};
    cuda_tool = &faulty;
}

const void *kernel_named(const char *name)
{
    return name;
}
