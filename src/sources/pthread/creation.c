// Makes pthread_create a slice, with an arrow from it to the new thread.
#include "agent/events/spans.h"
#include "agent/state.h"
#include "bare/hash.h"

struct creation {
    uint64_t link;    // the arrow that leads to this thread, or 0
    struct span call; // while this thread creates another
};

THREAD_FIELD(struct creation, creation_of);

static void begin_call(struct thread *creator, struct thread *child, struct hook *hook)
{
    struct arguments arguments = {0};
    uint64_t link = creation_of(child)->link =
        hash_word(ticks_now() ^ (uint64_t)creator->tid << 40);
    ADD_ARGUMENT(&arguments, "thread start", ARGUMENT_LINK_FROM, link);
    creation_of(creator)->call = span_begin(creator, hook_name(hook, NAME_PTHREAD), &arguments);
}
ON(before_thread_create, begin_call, &agent.options.lock_waits);

static void end_call(struct thread *creator)
{
    span_end(creator, creation_of(creator)->call, NULL);
    creation_of(creator)->call = (struct span){0};
}
ON(after_thread_create, end_call, &agent.options.lock_waits);

static void end_arrow(struct thread *child)
{
    uint64_t link = creation_of(child)->link;
    struct thread *thread = link ? thread_if_recording() : NULL;
    if (!thread)
        return;
    struct arguments arguments = {0};
    ADD_ARGUMENT(&arguments, "thread start", ARGUMENT_LINK_TO, link);
    emit(thread, RECORD_DETAIL, 0, &arguments);
}
ON(thread_main, end_arrow, &agent.options.lock_waits);
