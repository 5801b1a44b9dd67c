#include "agent/bridge.h"

#include "agent/annotations.h"
#include "agent/spans.h"

// A function is switched off when so many of its calls, each soon after the other, were beyond the
// cap.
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
        span_pop(this_lanes->thread, kind);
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
    return label_name((struct label *)&function->label, function->category, function->text, 0);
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
    struct thread *thread = thread_if_recording();
    arena_ref name = thread ? function_name(function) : 0;
    if (!name)
        return true;
    if (UNLIKELY(agent.options.meters_regions))
        meters_charge_region(thread);
    uint64_t ticks = ticks_now();
    bool is_kept = slice_is_affordable(thread, ticks) || !is_too_busy(function, ticks);
    if (UNLIKELY(count) && is_kept)
        emit_annotated(thread, RECORD_BEGIN, name, annotations, count);
    else
        emit_bare(thread, is_kept ? RECORD_BEGIN : RECORD_DEMOTED, name, ticks);
    return is_kept;
}

void kymo_source_leave(struct source_function *function)
{
    struct thread *thread = thread_if_recording();
    arena_ref name = thread ? function_name(function) : 0;
    if (name && UNLIKELY(agent.options.meters_regions))
        meters_charge_region(thread);
    if (name)
        emit_bare(thread, RECORD_END, name, ticks_now());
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
    char text[512], *at = text, *limit = text + sizeof text;
    for (; *sentence; sentence++)
        at = text_append(at, limit,
                         *sentence == '%' && *++sentence ? detail : (const char[]){*sentence, 0});
    struct letter letter = letter_begin(REQUEST_NOTE, (size_t)(at - text) + 1);
    if (!letter.request)
        return;
    letter_add_text(&letter, text);
    letter_send(&letter, false);
}
