#include "agent/bridge.h"

#include "agent/spans.h"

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

void bridge_library_path(char *path, size_t size, const char *name)
{
    text_append(path, path + size, agent.path);
    text_append((char *)text_base_name(path), path + size, name);
}
