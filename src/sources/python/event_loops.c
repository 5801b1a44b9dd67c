// A loop runs each callback in a context of contextvars: asyncio's through Context.run, and
// uvloop's between PyContext_Enter and PyContext_Exit. Context.run has no symbol, so its entry in
// the type's table of methods is replaced.
#include "sources/python/event_loops.h"

#include "agent/events/names.h"
#include "agent/notifiers.h"
#include "agent/patching/modules.h"
#include "agent/state.h"
#include "sources/python/events.h"
#include "sources/python/objects.h"

#define NAME_BYTES 256

struct method_entry {
    const char *name;
    void *function;
    int flags;
    const char *description;
};

struct thread_callbacks {
    struct event_series series;
    uint64_t entered_context, entered_ticks; // by uvloop
};

THREAD_STATE(struct thread_callbacks, callbacks_of);

static uint64_t (*run_in_context)(uint64_t context, const uint64_t *arguments, long count,
                                  uint64_t keywords);
static uint64_t uvloop_start, uvloop_end;

static bool ends_with(const char *text, const char *end)
{
    return text_equal(text + excess(text_length(text), text_length(end)), end);
}

// Objects of other types could run Python code when they are asked.
static void copy_name(const struct python_layout *layout, uint64_t code, char *name)
{
    const char *type = object_type_name(layout, code);
    if (text_equal(type, "method"))
        copy_name(layout, object_fields(layout, code)[BOUND_FUNCTION], name);
    else if (text_equal(type, "coroutine") || text_equal(type, "function") ||
             text_after(type, "builtin_"))
        object_take_text(object_attribute(code, "__qualname__"), name, NAME_BYTES);
    else
        text_append(name, name + NAME_BYTES, type);
}

// The task that the callback resumes, or 0. `name` is the callback's.
static uint64_t task_of(const struct python_layout *layout, uint64_t callback, const char *name)
{
    const uint64_t *fields = object_fields(layout, callback);
    if (ends_with(name, "TaskStepMethWrapper") || ends_with(name, "TaskWakeupMethWrapper"))
        return fields[0];
    const char *type = object_type_name(layout, callback);
    bool is_bound = text_equal(type, "method") || text_after(type, "builtin_");
    return is_bound && (ends_with(name, ".task_wakeup") || text_equal(name, "Task.__step") ||
                        text_equal(name, "Task.__wakeup"))
               ? fields[BOUND_SELF]
               : 0;
}

static void describe(const struct python_layout *layout, uint64_t callback,
                     struct record_python *record)
{
    char name[NAME_BYTES];
    copy_name(layout, callback, name);
    record->task = task_of(layout, callback, name);
    uint64_t coroutine = object_attribute(record->task, "_coro");
    if (coroutine)
        copy_name(layout, coroutine, name);
    object_release(coroutine);
    if (record->task)
        object_take_text(text_equal(object_type_name(layout, record->task), "_asyncio.Task")
                             ? object_call_method(record->task, "get_name")
                             : 0,
                         record->task_name, sizeof record->task_name);
    record->name = name_intern(NAME_PLAIN, name);
}

// uvloop has no Python frame, so its caller is whoever started it.
static bool is_called_by_loop(void)
{
    const char *module = calling_module_name();
    return text_equal(module, "asyncio.events") || text_equal(module, "asyncio.runners") ||
           text_equal(module, "uvloop");
}

// NULL unless a callback that began then is to be recorded.
static struct thread_callbacks *callbacks_since(struct thread *thread, uint64_t start_ticks)
{
    return thread && start_ticks >= agent.joined_ticks && session_alive() ? callbacks_of(thread)
                                                                          : NULL;
}

static NOINLINE void report_run(struct thread *thread, uint64_t callback, uint64_t end_ticks,
                                struct record_python *record)
{
    const struct python_layout *layout = python_layout();
    struct python_error error;
    if (!layout || !objects_begin(&error))
        return;
    if (is_called_by_loop()) {
        describe(layout, callback, record);
        python_event_report(thread, PYTHON_CALLBACK, end_ticks, record, false);
    }
    objects_end(&error);
}

static uint64_t replace_run(uint64_t context, const uint64_t *arguments, long count,
                            uint64_t keywords)
{
    if (count < 1 || !thread_if_followed())
        return run_in_context(context, arguments, count, keywords);
    uint64_t start_ticks = ticks_now(),
             result = run_in_context(context, arguments, count, keywords);
    struct thread *thread = thread_if_recording();
    struct thread_callbacks *state = callbacks_since(thread, start_ticks);
    uint64_t end_ticks = state ? ticks_now() : 0;
    struct record_python record;
    // A run inside one of uvloop's callbacks is part of that.
    if (state && !state->entered_context &&
        python_event_admit(&state->series, start_ticks, end_ticks, &record))
        report_run(thread, arguments[0], end_ticks, &record);
    return result;
}

static bool is_in_uvloop(uint64_t address)
{
    return address >= uvloop_start && address < uvloop_end;
}

// uvloop runs a whole batch of callbacks from one of its own, so only the innermost counts.
HOOK(long, PyContext_Enter, (uint64_t context), IN_CPYTHON, .is_optional = true)
{
    struct thread *thread = is_in_uvloop(CALLER) ? thread_if_followed() : NULL;
    struct thread_callbacks *state = callbacks_since(thread, UINT64_MAX);
    long result = ((long (*)(uint64_t))hook_PyContext_Enter.original)(context);
    if (state && (int)result == 0) {
        state->entered_context = context;
        state->entered_ticks = ticks_now();
    }
    return result;
}

// The callback cannot be seen from here. Each task has a context of its own, which stands for it.
HOOK(long, PyContext_Exit, (uint64_t context), IN_CPYTHON, .is_optional = true)
{
    struct thread *thread = uvloop_end ? thread_recorded() : NULL;
    struct thread_callbacks *state = thread ? callbacks_of_if_made(thread) : NULL;
    if (state && state->entered_context == context) {
        state->entered_context = 0;
        uint64_t end_ticks = ticks_now();
        struct record_python record;
        if (thread_is_recording(thread) && session_alive() &&
            python_event_admit(&state->series, state->entered_ticks, end_ticks, &record)) {
            record.name = CONSTANT_NAME(NAME_PLAIN, "(uvloop callback)");
            record.task = context;
            python_event_report(thread, PYTHON_CALLBACK, end_ticks, &record, false);
        }
    }
    return ((long (*)(uint64_t))hook_PyContext_Exit.original)(context);
}

LOCATE(PyContext_Type, IN_CPYTHON);

// A free-threaded build has two more words in each object's head. NULL before relocation.
static struct method_entry *context_methods(void)
{
    for (unsigned head_words = 2; head_words <= 4; head_words += 2) {
        const uint64_t *fields = (const uint64_t *)hook_PyContext_Type.address + head_words;
        if (python_holds(fields[TYPE_NAME]) && python_holds(fields[TYPE_METHODS]) &&
            ends_with((const char *)fields[TYPE_NAME], "Context"))
            return (struct method_entry *)fields[TYPE_METHODS];
    }
    return NULL;
}

void event_loops_watch(void)
{
    enum { FAST_CALL_WITH_KEYWORDS = 0x82 };
    static const void *watched_type;
    const void *type = (const void *)hook_PyContext_Type.address;
    struct method_entry *method = type && LOAD(watched_type) != type ? context_methods() : NULL;
    while (method && python_holds((uintptr_t)method->name) && !text_equal(method->name, "run"))
        method++;
    void *run = method ? LOAD(method->function) : NULL;
    if (!python_holds((uintptr_t)run) || !python_holds((uintptr_t)method->name) ||
        method->flags != FAST_CALL_WITH_KEYWORDS)
        return;
    run_in_context = (__typeof__(run_in_context))run;
    STORE(method->function, (void *)replace_run);
    STORE(watched_type, type);
}

static void watch_from_start(UNUSED struct thread *thread)
{
    event_loops_watch();
}
ON(thread_start, watch_from_start, IN_EVERY_SESSION);

static void notice_module(const struct module *module)
{
    const char *file_name = text_base_name(module->name);
    if (text_after(file_name, "loop.") && file_name - module->name >= 7 &&
        text_after(file_name - 7, "uvloop/")) {
        uvloop_start = module->identity.start;
        uvloop_end = module->identity.end;
    }
    event_loops_watch();
}
ON(module_load, notice_module, IN_EVERY_SESSION);
