// ROCTx's ranges and marks. Hooks serve both of its libraries, and leave their one callback free.
#include "agent/api/device_api.h"
#include "agent/events/recording.h"
#include "agent/patching/hook.h"
#include "agent/session.h"
#include "bare/hash.h"

#define IN_ROCTX .modules = "libroctx64\0librocprofiler-sdk-roctx\0", .wanted = &agent.options.gpu

static const char *name_of(const struct hook_call *call)
{
    return call->a ? (const char *)call->a : "(null)";
}

HOOK_EVERY_COPY(roctxMarkA, IN_ROCTX)
{
    kymo_source_instant(NAME_MARKER, name_of(call), NULL, 0);
    return hook_call_original(call);
}

HOOK_EVERY_COPY(roctxRangePushA, IN_ROCTX)
{
    kymo_source_push(SPAN_MARKER, NAME_MARKER, name_of(call), NULL, 0);
    return hook_call_original(call);
}

HOOK_EVERY_COPY(roctxRangePop, IN_ROCTX)
{
    kymo_source_pop(SPAN_MARKER);
    return hook_call_original(call);
}

// Each copy of the library counts its own ranges. Odd numbers, since NVTX's are even.
static uint64_t range_key(const struct hook_call *call, long id)
{
    return 2 * (hash_word((uintptr_t)call->copy->module) + (uint64_t)id) + 1;
}

HOOK_EVERY_COPY(roctxRangeStartA, IN_ROCTX)
{
    long id = hook_call_original(call);
    kymo_source_range_begin(range_key(call, id), name_of(call));
    return id;
}

HOOK_EVERY_COPY(roctxRangeStop, IN_ROCTX)
{
    kymo_source_range_end(range_key(call, call->a));
    return hook_call_original(call);
}

// The argument names a thread, or is 0 for all. Like AMD's own profiler, kymo takes any for all.
#define REQUESTS(function, is_on)                                      \
    HOOK_EVERY_COPY(function, .modules = "librocprofiler-sdk-roctx\0", \
                    .wanted = &agent.options.roctx_pause)              \
    {                                                                  \
        if (agent.stopped == (is_on))                                  \
            recording_switch(is_on, true);                             \
        return hook_call_original(call);                               \
    }

REQUESTS(roctxProfilerPause, false)
REQUESTS(roctxProfilerResume, true)
