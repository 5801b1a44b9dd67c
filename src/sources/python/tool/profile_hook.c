#include "sources/python/tool/profile_hook.h"

#include <dlfcn.h>
#include <search.h>
#include <stdlib.h>

#include "sources/python/tool/calls.h"

enum { CALL, LINE = 2, RETURN, C_CALL, C_EXCEPTION, C_RETURN };

// In PyThreadState, from 3.8 to 3.11. What says that hooks are to be called lies just before them.
enum { IN_HOOK_OFFSET = 44, HOOKS_OFFSET = 56, HOOKS_OFFSET_IN_3_11 = 64 };

struct hooks {
    profile_function *profile, *trace;
    object *profile_object, *trace_object;
};

// A thread on which the program has a profiler.
//
// Those of CPython itself are called from our function. Others may compare the hook with their own
// before they remove it, as PyTorch does. They keep it, and we listen on the debugger's hook.
//
// A C call that began while only we listened has its return reported too. The profiler would not
// hear of that alone, and PyTorch's fails on it. So for as long as such a return can come next, our
// function stands in front of any profiler.
struct shared_thread {
    const thread_state *thread;
    profile_function *profiler, *debugger; // the latter only while we are on its hook
    bool is_cpythons;
    bool is_set_from_outside; // by another thread
    bool came_after_us;
    unsigned depth;          // of frames that have begun since it came
    bool is_in_earlier_call; // the innermost frame of those before may be in such a C call
};

static void *shared_threads;
static struct shared_thread *latest;

static profile_function on_profile, on_shared_profile, on_shared_trace;

static struct hooks *hooks_of(thread_state *thread)
{
    return (struct hooks *)((char *)thread +
                            (interpreter.minor == 11 ? HOOKS_OFFSET_IN_3_11 : HOOKS_OFFSET));
}

// What PyEval_SetProfile does besides. That itself would be seen by audit hooks.
static void update_use_tracing(thread_state *thread)
{
    struct hooks *hooks = hooks_of(thread);
    void *before = (char *)hooks - sizeof(void *);
    bool on = (hooks->profile || hooks->trace) && !*(int *)((char *)thread + IN_HOOK_OFFSET);
    if (interpreter.minor == 11)
        **(uint8_t **)before = on ? UINT8_MAX : 0;
    else if (interpreter.minor == 10)
        **(int **)before = on;
    else
        *(int *)before = on;
}

static int thread_order(const void *a, const void *b)
{
    const thread_state *left = ((const struct shared_thread *)a)->thread,
                       *right = ((const struct shared_thread *)b)->thread;
    return (left > right) - (left < right);
}

static struct shared_thread *shared_find(const thread_state *thread)
{
    if (latest && latest->thread == thread)
        return latest;
    struct shared_thread **found =
        tfind(&(struct shared_thread){.thread = thread}, &shared_threads, thread_order);
    return found ? latest = *found : NULL;
}

static struct shared_thread *shared_add(const thread_state *thread, bool came_after_us)
{
    struct shared_thread *shared = malloc(sizeof *shared);
    if (!shared)
        return NULL;
    *shared = (struct shared_thread){
        .thread = thread, .came_after_us = came_after_us, .is_in_earlier_call = came_after_us};
    if (tsearch(shared, &shared_threads, thread_order))
        return shared;
    free(shared);
    return NULL;
}

static void shared_remove(struct shared_thread *shared)
{
    tdelete(shared, &shared_threads, thread_order);
    free(shared);
    latest = NULL;
}

static bool belongs_to_cpython(profile_function *profiler)
{
    Dl_info theirs, python;
    return dladdr((void *)profiler, &theirs) && dladdr((void *)Py_GetVersion, &python) &&
           (theirs.dli_fbase == python.dli_fbase ||
            text_after(text_base_name(theirs.dli_fname), "_lsprof."));
}

static void take_profiler(struct shared_thread *shared, profile_function *profiler)
{
    static profile_function *classified;
    static bool is_cpythons;
    if (profiler != classified) {
        is_cpythons = belongs_to_cpython(classified = profiler);
        if (!is_cpythons && tracer.options->python_c_calls)
            kymo_source_note("Python's C calls were not traced while another profiler ran", "");
    }
    shared->profiler = profiler;
    shared->is_cpythons = is_cpythons;
    shared->is_set_from_outside = shared->thread != PyGILState_GetThisThreadState();
}

static bool expects_earlier_return(const struct shared_thread *shared)
{
    return !shared->depth && shared->is_in_earlier_call;
}

static void place_hooks(thread_state *thread, bool on, bool were_on)
{
    struct hooks *hooks = hooks_of(thread);
    struct shared_thread *shared = shared_find(thread);
    if (hooks->profile == on_profile || hooks->profile == on_shared_profile)
        hooks->profile = hooks->profile != on_profile && shared ? shared->profiler : NULL;
    if (hooks->trace == on_shared_trace)
        hooks->trace = shared ? shared->debugger : NULL;

    if (!on || !hooks->profile) {
        if (shared)
            shared_remove(shared);
        if (on)
            hooks->profile = on_profile;
    } else if (shared || (shared = shared_add(thread, were_on))) {
        if (shared->profiler != hooks->profile)
            take_profiler(shared, hooks->profile);
        if (shared->is_cpythons || expects_earlier_return(shared))
            hooks->profile = on_shared_profile;
        if (!shared->is_cpythons) {
            shared->debugger = hooks->trace;
            hooks->trace = on_shared_trace;
        }
    }
    update_use_tracing(thread);
}

#define EACH_THREAD(thread)                                                                  \
    for (thread_state * (thread) = PyInterpreterState_ThreadHead(PyInterpreterState_Main()); \
         (thread); (thread) = PyThreadState_Next(thread))

// A profiler that removes itself from all threads overlooks those that have slept ever since it
// came, because our function is still in front of it there.
static void remove_from_sleepers(profile_function *profiler)
{
    EACH_THREAD(thread)
    {
        struct hooks *hooks = hooks_of(thread);
        const struct shared_thread *shared = shared_find(thread);
        if (!shared || hooks->profile != on_shared_profile || shared->profiler != profiler ||
            !shared->is_set_from_outside)
            continue;
        // Its object is left alive, since freeing it could run code that ends a thread of this
        // list.
        hooks->profile = NULL;
        hooks->profile_object = NULL;
        place_hooks(thread, true, true);
    }
}

void profile_hook_ensure(thread_state *thread)
{
    const struct hooks *hooks = hooks_of(thread);
    if (LIKELY(hooks->profile == on_profile && hooks->trace != on_shared_trace) ||
        !is_of_main_interpreter(thread))
        return;
    const struct shared_thread *shared = shared_find(thread);
    bool has_left = shared && !hooks->profile && hooks->trace == on_shared_trace &&
                    thread == PyGILState_GetThisThreadState();
    profile_function *profiler = has_left ? shared->profiler : NULL;
    place_hooks(thread, true, true);
    if (profiler)
        remove_from_sleepers(profiler);
}

void profile_hook_switch_all(bool on)
{
    EACH_THREAD(thread)
    place_hooks(thread, on, !on);
}

void profile_hook_switch(bool on)
{
    thread_state *thread = PyThreadState_Get();
    const struct hooks *hooks = hooks_of(thread);
    // Only --python lets the agent see a change of hooks.
    if (!on && hooks->profile != on_profile && hooks->profile != on_shared_profile &&
        hooks->trace != on_shared_trace)
        kymo_source_note("another profiler ended kymo.profile early; with --python both can run",
                         "");
    place_hooks(thread, on, !on);
}

static ALWAYS_INLINE void record(object *frame, int what, object *argument)
{
    if (what >= C_CALL) {
        if (tracer.options->python_c_calls && is_tracing(false))
            pass_builtin(argument, what == C_CALL);
    } else if (is_tracing(what == CALL)) {
        object *code = code_of_frame(frame);
        what == CALL ? enter(callee_of_code(code), code) : leave(callee_of_code(code));
    }
}

static int on_profile(UNUSED object *context, object *frame, int what, object *argument)
{
    // These two would otherwise keep the hook in a loop that calls only C, after a detach.
    if (UNLIKELY(what >= C_CALL && !recorder_is_alive()))
        is_tracing(false);
    else
        record(frame, what, argument);
    return 0;
}

static void follow_depth(struct shared_thread *shared, int what)
{
    if (what == CALL)
        shared->depth++;
    else if (what == RETURN && shared->depth)
        shared->depth--;
    else if (!shared->depth && what >= LINE)
        shared->is_in_earlier_call = what == RETURN && shared->came_after_us;
}

// A call whose hook fails never begins.
static int call_theirs(profile_function *theirs, bool records, object *context, object *frame,
                       int what, object *argument)
{
    int failure = theirs ? theirs(context, frame, what, argument) : 0;
    if (records && !(failure && (what == CALL || what == C_CALL)))
        record(frame, what, argument);
    return failure;
}

static int on_shared_profile(object *context, object *frame, int what, object *argument)
{
    thread_state *thread = PyThreadState_Get();
    struct shared_thread *shared = shared_find(thread);
    if (!shared)
        return 0;
    bool is_unheard_of = what > C_CALL && expects_earlier_return(shared),
         records = shared->is_cpythons;
    profile_function *profiler = is_unheard_of ? NULL : shared->profiler;
    if (records || what >= C_CALL)
        follow_depth(shared, what);
    if (!records)
        place_hooks(thread, true, true);
    return call_theirs(profiler, records, context, frame, what, argument);
}

static int on_shared_trace(object *context, object *frame, int what, object *argument)
{
    // A debugger that came after us may pass its events on to what it found in the hook.
    static PER_THREAD bool is_inside;
    thread_state *thread = PyThreadState_Get();
    struct shared_thread *shared = shared_find(thread);
    if (!shared || is_inside)
        return 0;
    profile_function *debugger = shared->debugger;
    if (what <= RETURN)
        follow_depth(shared, what);
    place_hooks(thread, true, true);
    // If the profiler has left unseen, we are back on its hook, which gets this event next.
    bool records = (what == CALL || what == RETURN) && hooks_of(thread)->trace == on_shared_trace;
    is_inside = true;
    int failure = call_theirs(debugger, records, context, frame, what, argument);
    is_inside = false;
    return failure;
}
