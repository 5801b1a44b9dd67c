#include "agent/api/source_api.h"

#include "agent/events/annotations.h"
#include "agent/events/spans.h"
#include "agent/patching/modules.h"
#include "agent/sampling/labels.h"
#include "wire/capture_place.h"
#include "wire/interpreter.h"

// A function is switched off after this many calls over the overhead cap, with no longer gap
// between them. So a function that is rarely called outlasts a busy neighbour.
#define MOST_UNAFFORDABLE_CALLS 200
#define UNAFFORDABLE_GAP_MS 10

static const struct arguments *one_amount(struct arguments *arguments, const char *name,
                                          uint64_t amount)
{
    if (!name)
        return NULL;
    arguments->count = 0;
    arguments_add(arguments, name_intern(NAME_PLAIN, name), ARGUMENT_AMOUNT, amount);
    return arguments;
}

void kymo_source_push(unsigned kind, enum name_category category, const char *name,
                      const char *amount_name, uint64_t amount)
{
    struct thread *thread = thread_current();
    struct arguments arguments;
    if (thread)
        span_push(thread, kind, name_intern(category, name),
                  one_amount(&arguments, amount_name, amount));
}

void kymo_source_pop(unsigned kind)
{
    if (thread_current())
        span_pop(thread_recorded(), kind);
}

void kymo_source_instant(enum name_category category, const char *name, const char *amount_name,
                         uint64_t amount)
{
    struct thread *thread = thread_if_recording();
    struct arguments arguments;
    if (thread)
        emit(thread, RECORD_INSTANT, name_intern(category, name),
             one_amount(&arguments, amount_name, amount));
}

static ALWAYS_INLINE arena_ref function_name(struct source_function *function)
{
    return cached_name_get((struct cached_name *)&function->cached_name, function->category,
                           function->text, 0);
}

void kymo_source_push_labels(struct source_function *const *labels, unsigned count,
                             const void *address)
{
    struct thread *thread = thread_current();
    for (unsigned i = 0; thread && i < count; i++)
        stack_label_push(thread, function_name(labels[i]), (uintptr_t)address);
}

void kymo_source_pop_label(void)
{
    if (thread_recorded())
        stack_label_pop(thread_recorded());
}

static NOINLINE bool is_too_busy(struct source_function *function, uint64_t ticks)
{
    if (ticks - function->unaffordable_ticks > UNAFFORDABLE_GAP_MS * agent.options.ticks_per_ms)
        function->unaffordable_calls = 0;
    function->unaffordable_ticks = ticks;
    return ++function->unaffordable_calls > MOST_UNAFFORDABLE_CALLS;
}

bool kymo_source_enter(struct source_function *function, const struct kymo_annotation *annotations,
                       size_t count)
{
    struct thread *thread = thread_if_followed();
    arena_ref name = thread ? function_name(function) : 0;
    if (!name)
        return true;
    notify_slice_boundary(thread);
    uint64_t ticks = ticks_now();
    bool is_kept = !thread_is_recording(thread) || slice_is_affordable(thread, ticks) ||
                   !is_too_busy(function, ticks);
    if (UNLIKELY(count) && is_kept)
        emit_annotated(thread, RECORD_BEGIN, name, annotations, count);
    else
        emit_bare(thread, is_kept ? RECORD_BEGIN : RECORD_DEMOTED, name, ticks);
    return is_kept;
}

void kymo_source_leave(struct source_function *function)
{
    struct thread *thread = thread_if_followed();
    arena_ref name = thread ? function_name(function) : 0;
    if (name)
        notify_slice_boundary(thread);
    if (name)
        emit_bare(thread, RECORD_END, name, ticks_now());
}

void kymo_source_switch(uint64_t from, uint64_t to, bool is_new)
{
    struct thread *thread = thread_if_followed();
    if (thread)
        notify_slice_boundary(thread);
    if (thread)
        record_emit(thread, RECORD_SWITCH, SWITCH_FIBER | (is_new ? SWITCH_TO_NEW : 0),
                    &(struct record_fiber){.from = from, .to = to}, sizeof(struct record_fiber));
}

// As a request, since only the thread itself may append to its lanes.
void kymo_source_stack(int tid, struct source_function *const *functions, size_t count)
{
    if (!session_alive() || !calls_are_followed())
        return;
    size_t bytes = sizeof(struct running_calls) + count * sizeof(arena_ref);
    struct pending_request pending = request_begin(REQUEST_STACK, bytes);
    if (!pending.request)
        return;
    pending.request->text_size = (uint32_t)bytes;
    struct running_calls *calls = (void *)pending.request->text;
    calls->tid = tid;
    for (size_t i = 0; i < count; i++)
        calls->names[i] = function_name(functions[i]);
    request_send(&pending, false);
    session_wake_recorder();
}

struct source_session kymo_source_session(void)
{
    static const struct control_page no_control;
    const struct control_page *control = agent.control ? agent.control : &no_control;
    return (struct source_session){.alive = &control->alive.word, .is_attached = !agent.arguments};
}

const struct capture_place *kymo_source_capture(bool *is_stopped)
{
    if (!thread_current() || !session_alive())
        return NULL;
    struct pending_request pending = request_begin(REQUEST_FLUSH, 0);
    if (pending.request)
        request_send(&pending, true);
    if (request_await(&pending))
        request_discard(&pending);
    *is_stopped = agent.stopped;
    return capture_place_of(agent.control);
}

const struct agent_options *kymo_source_options(void)
{
    return &agent.options;
}

void kymo_source_count(enum failure failure)
{
    session_count(failure);
}

void kymo_source_path(char *path, size_t size, const char *name)
{
    text_append(path, path + size, agent.path);
    text_append((char *)text_base_name(path), path + size, name);
}

void kymo_source_note(const char *sentence, const char *detail)
{
    session_note(sentence, detail);
}

bool kymo_source_find_library(const char *prefix, char *path, size_t size)
{
    const struct module_table *modules = modules_acquire();
    const struct module *module;
    for (size_t i = 0; (module = module_table_at(modules, i)) &&
                       !text_after(text_base_name(module->name), prefix);
         i++) {
    }
    if (module)
        text_append(path, path + size, module->name);
    modules_release();
    return module;
}
