#include "sources/python/interpreter.h"

#include "agent/notifiers.h"
#include "agent/patching/hook_table.h"
#include "agent/patching/modules.h"

#define LOCATE_SYMBOL(name) LOCATE(name, IN_CPYTHON);
#define SYMBOL_ADDRESS(name) hook_##name.address,
PYTHON_SYMBOLS(LOCATE_SYMBOL)

// It only reads a word that is specific to the thread.
uint64_t PyGILState_GetThisThreadState(void);
LOCATE(PyGILState_GetThisThreadState, IN_CPYTHON);

static struct python_layout layout;
static bool has_probes;
static enum { LAYOUT_UNREAD, LAYOUT_BEING_READ, LAYOUT_KNOWN, LAYOUT_UNKNOWN } layout_state;

static const void *view_module(UNUSED struct python_memory *memory, uint64_t address,
                               UNUSED size_t size)
{
    return (const void *)address;
}

static NOINLINE void read_layout(void)
{
    // The thread that loads the module may still be binding its symbols.
    __typeof__(layout_state) unread = LAYOUT_UNREAD;
    if (hooks_are_being_bound() || !COMPARE_SWAP(layout_state, unread, LAYOUT_BEING_READ))
        return;
    const uint64_t symbols[] = {PYTHON_SYMBOLS(SYMBOL_ADDRESS)};
    memset(&layout, 0, sizeof layout);
    bool is_known =
        python_layout_read(&layout, &(struct python_memory){.view = view_module}, symbols);
    const struct module *module = module_table_find(modules_acquire(), layout.evaluator);
    has_probes = module && module->identity.first_probe;
    modules_release();
    STORE(layout_state, is_known ? LAYOUT_KNOWN : LAYOUT_UNKNOWN);
}

const struct python_layout *python_layout(void)
{
    if (LIKELY(!hook__PyRuntime.address))
        return NULL;
    if (UNLIKELY(LOAD(layout_state) == LAYOUT_UNREAD))
        read_layout();
    // Before there is an interpreter, the module may not even be relocated.
    return LOAD(layout_state) == LAYOUT_KNOWN &&
                   LOAD(*(const uint64_t *)(layout.runtime + layout.first_interpreter))
               ? &layout
               : NULL;
}

const struct python_layout *python_layout_for_stacks(void)
{
    return python_layout() && !has_probes ? &layout : NULL;
}

uint64_t python_thread_state(void)
{
    return ORIGINAL(PyGILState_GetThisThreadState) ? ORIGINAL(PyGILState_GetThisThreadState)() : 0;
}

static bool is_finalizing(void)
{
    return LOAD(*(const uint64_t *)(layout.runtime + layout.finalizing_thread));
}

// Finalization frees the frames of daemon threads, which may be reading them just then. It clears
// their states first, after it has marked the runtime as finalizing.
void PyThreadState_Clear(void *thread_state);
HOOK(void, PyThreadState_Clear, (void *thread_state), IN_CPYTHON, .is_optional = true,
     .wanted = &agent.options.python_frames)
{
    if (python_layout() && is_finalizing())
        modules_await_readers();
    ORIGINAL(PyThreadState_Clear)(thread_state);
}

bool python_frames_are_kept(void)
{
    return (uintptr_t)hook_PyThreadState_Clear.original != hook_PyThreadState_Clear.address &&
           !is_finalizing();
}

// The next recorder may choose other probes.
static void forget_layout(void)
{
    STORE(layout_state, LAYOUT_UNREAD);
}
ON(session_start, forget_layout, IN_EVERY_SESSION);

static void forget_unloaded_layout(void)
{
    if (!hook__PyRuntime.address)
        forget_layout();
}
ON(modules_unloaded, forget_unloaded_layout, IN_EVERY_SESSION);
