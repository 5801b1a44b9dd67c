#include "sources/cuda/program_calls.h"

#include "agent/patching/modules.h"
#include "sources/tools/tools.h"

static long intercept(enum cupti_action action, const struct hook_call *call)
{
    static cupti_interceptor *interceptor;
    if (!LOAD(interceptor) && session_alive())
        STORE(interceptor, (cupti_interceptor *)tool_load("libkymo-cuda.so", CUPTI_INTERCEPTOR));
    if (!LOAD(interceptor))
        return hook_call_original(call);
    const struct module *module = call->copy->module;
    return LOAD(interceptor)(&(struct cupti_call){
        .action = action,
        .a = call->a,
        .b = call->b,
        .c = call->c,
        .d = call->d,
        .original = (long (*)(long, long, long, long))call->copy->hook.original,
        .module_address = module->identity.start,
        .module_path = module->identity.flags & MODULE_MAIN ? "" : module->name});
}

// Some builds of PyTorch have CUPTI linked in.
#define IN_CUPTI "libcupti\0libtorch_cpu\0"
#define HOOK_CUPTI(name, action, where)                                            \
    HOOK_EVERY_COPY(cupti##name, .modules = (where), .wanted = &agent.options.gpu) \
    {                                                                              \
        return intercept(ACTION_##action, call);                                   \
    }
#define SHARED(name, action) HOOK_CUPTI(name, action, IN_CUPTI)
// A program that has CUPTI linked in gets it for itself, so only its first call matters.
#define FIRST(name, action) HOOK_CUPTI(name, action, MAIN_PROGRAM IN_CUPTI)

// clang-format off
FIRST(Subscribe, SUBSCRIBE) FIRST(Subscribe_v2, SUBSCRIBE) FIRST(ActivityRegisterCallbacks, SET_BUFFERS) FIRST(ActivityEnable, ENABLE_KIND)
SHARED(Unsubscribe, UNSUBSCRIBE) SHARED(Finalize, FINALIZE) SHARED(GetCallbackState, ASK_CALLBACK)
SHARED(EnableCallback, ENABLE_CALLBACK) SHARED(EnableDomain, ENABLE_DOMAIN) SHARED(EnableAllDomains, ENABLE_DOMAINS)
SHARED(ActivityEnableAndDump, ENABLE_KIND) SHARED(ActivityDisable, DISABLE_KIND)
SHARED(ActivityEnableRuntimeApi, ENABLE_CALL_RECORD) SHARED(ActivityEnableDriverApi, ENABLE_CALL_RECORD)
SHARED(ActivityFlushAll, FLUSH) SHARED(ActivityFlush, FLUSH) SHARED(ActivityRegisterTimestampCallback, SET_CLOCK)
SHARED(ActivitySetAttribute, CONFIGURE) SHARED(SetThreadIdType, CONFIGURE) SHARED(ActivityEnableHWTrace, CONFIGURE)
SHARED(ActivityConfigureUnifiedMemoryCounter, CONFIGURE) SHARED(ActivityEnableLatencyTimestamps, CONFIGURE)
SHARED(ActivityEnableContext, TAKE_OVER) SHARED(ActivityRegisterCallbacks_v2, TAKE_OVER) SHARED(ActivitySetAttribute_v2, TAKE_OVER)
SHARED(ProfilerBeginSession, TAKE_OVER) SHARED(RangeProfilerEnable, TAKE_OVER) SHARED(EventGroupEnable, TAKE_OVER)
SHARED(PCSamplingEnable, TAKE_OVER) SHARED(SassMetricsEnable, TAKE_OVER)
    // clang-format on
