#include "sources/torch/libtorch.h"

#include <unwind.h>

#include "agent/state.h"
#include "sources/python/interpreter.h"
#include "sources/tools/tools.h"

// Came with 1.12, as did the present layout of at::RecordFunctionCallback.
#define STEP_CALLBACKS _ZN2at27getStepCallbacksUnlessEmptyENS_11RecordScopeE
#define LAST_MAJOR_VERSION 2
#define MAJOR_VERSION_SHIFT 56
// PyTorch itself moves to another thread when backward passes nest 60 deep.
#define MAX_CLEANUPS 64u

LOCATE(STEP_CALLBACKS, IN_TORCH);
LOCATE(aoti_torch_abi_version, IN_TORCH);
LOCATE(PyGILState_GetThisThreadState, IN_CPYTHON, .wanted = &agent.options.torch);

struct cleanups {
    unsigned count; // may exceed the room
    struct cleanup items[MAX_CLEANUPS];
};

THREAD_STATE(struct cleanups, cleanups_of);
PROCESS_FIELD(bool, has_noted_version);

typedef uint64_t number_function(void);

bool torch_is_supported(void)
{
    number_function *version = LOCATED(number_function, aoti_torch_abi_version);
    if (LOCATED(void, STEP_CALLBACKS) &&
        (!version || version() >> MAJOR_VERSION_SHIFT <= LAST_MAJOR_VERSION))
        return true;
    if (!EXCHANGE(*has_noted_version(), true))
        session_note("PyTorch's ranges, layers and collectives are missing: kymo knows only %s",
                     "the versions from 1.12 to 2.x");
    return false;
}

bool torch_has_python(void)
{
    number_function *thread_state = LOCATED(number_function, PyGILState_GetThisThreadState);
    return thread_state && thread_state();
}

void *torch_tool_function(const char *name)
{
    return torch_has_python() ? tool_load("libkymo-torch.so", name) : NULL;
}

// The unwinder calls this for the frame of call_with_personality. The compiler's own cleanups would
// make the agent depend on libgcc.
static __attribute__((used)) _Unwind_Reason_Code
torch_personality(UNUSED int version, _Unwind_Action actions, UNUSED uint64_t exception_class,
                  UNUSED struct _Unwind_Exception *exception,
                  UNUSED struct _Unwind_Context *context)
{
    struct thread *thread = actions & _UA_CLEANUP_PHASE ? thread_recorded() : NULL;
    struct cleanups *cleanups = thread ? cleanups_of_if_made(thread) : NULL;
    if (cleanups && cleanups->count && --cleanups->count < MAX_CLEANUPS)
        cleanups->items[cleanups->count].run(thread, &cleanups->items[cleanups->count]);
    return _URC_CONTINUE_UNWIND;
}

static NOINLINE long call_with_personality(const struct hook_call *call)
{
    long result = hook_call_original_wide(call);
    // 0x1b is DW_EH_PE_pcrel | DW_EH_PE_sdata4. Standing here, it also rules out a tail call.
    __asm__ volatile(".cfi_personality 0x1b, torch_personality");
    return result;
}

long torch_call_original(struct thread *thread, const struct hook_call *call,
                         const struct cleanup *cleanup)
{
    struct cleanups *cleanups = cleanups_of(thread);
    if (!cleanups)
        return hook_call_original_wide(call);
    unsigned count = cleanups->count++;
    if (count < MAX_CLEANUPS)
        memcpy(&cleanups->items[count], cleanup, sizeof *cleanup);
    long result = call_with_personality(call);
    // Looked up again, since the call may have forked.
    if (thread_recorded() && (cleanups = cleanups_of_if_made(thread_recorded())))
        cleanups->count = MIN(cleanups->count, count);
    return result;
}
