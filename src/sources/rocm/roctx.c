// ROCTx's ranges and marks. Hooks serve both of its libraries, and leave their one callback free.
#include "agent/device_bridge.h"
#include "agent/hook.h"

#define IN_ROCTX .modules = "libroctx64\0librocprofiler-sdk-roctx\0", .wanted = &agent.options.gpu
#define CALL(function, argument) ((long (*)(long))hook_##function.original)((long)(argument))

static const char *or_unnamed(const char *name)
{
    return name ? name : "(null)";
}

HOOK(long, roctxMarkA, (const char *name), IN_ROCTX)
{
    kymo_source_instant(NAME_MARKER, or_unnamed(name), NULL, 0);
    return CALL(roctxMarkA, name);
}

HOOK(long, roctxRangePushA, (const char *name), IN_ROCTX)
{
    kymo_source_push(SPAN_MARKER, NAME_MARKER, or_unnamed(name), NULL, 0);
    return CALL(roctxRangePushA, name);
}

HOOK(long, roctxRangePop, (void), IN_ROCTX)
{
    kymo_source_pop(SPAN_MARKER);
    return CALL(roctxRangePop, 0);
}

// Odd numbers, since NVTX's are even.
HOOK(long, roctxRangeStartA, (const char *name), IN_ROCTX)
{
    long id = CALL(roctxRangeStartA, name);
    kymo_source_range_begin(2 * (uint64_t)id + 1, or_unnamed(name));
    return id;
}

HOOK(long, roctxRangeStop, (long id), IN_ROCTX)
{
    kymo_source_range_end(2 * (uint64_t)id + 1);
    return CALL(roctxRangeStop, id);
}
