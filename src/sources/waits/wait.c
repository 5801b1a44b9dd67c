#include "sources/waits/wait.h"

#include "sources/waits/stamps.h"
#include "sources/waits/wait_records.h"

struct wake wake_now(void)
{
    return thread_recorded() ? wake_at(ticks_now()) : (struct wake){0};
}

struct wake wake_of(uint64_t object, uint64_t since_ticks)
{
    return stamp_read(key_of_address(object), since_ticks);
}

void wait_report(const struct wait_report *report)
{
    struct thread *thread = thread_recorded();
    if (thread && wait_is_long_enough(report) &&
        !this_thread_session->wait_state->scope_since_ticks)
        wait_record(thread, report, 0);
}

struct wait_scope wait_begin(enum wait_kind kind, uint64_t object)
{
    struct wait_scope scope = {.kind = kind, .object = object, .start_ticks = 0};
    if (!agent.options.wait_threshold_ticks || !thread_current())
        return scope;
    struct wait_state *state = this_thread_session->wait_state;
    if (state->scope_since_ticks)
        return scope;
    state->scope_kind = (uint8_t)kind;
    state->scope_object = object;
    STORE(state->scope_since_ticks, scope.start_ticks = ticks_now());
    return scope;
}

// False if it is inert, or began before a fork.
static bool scope_close(struct wait_scope scope)
{
    struct wait_state *state = thread_recorded() ? this_thread_session->wait_state : NULL;
    if (!state || !scope.start_ticks || state->scope_since_ticks != scope.start_ticks)
        return false;
    STORE(state->scope_since_ticks, 0);
    return true;
}

void wait_cancel(struct wait_scope scope)
{
    scope_close(scope);
}

void wait_end(struct wait_scope scope, struct wake wake, uint32_t flags, uint64_t caller)
{
    if (scope_close(scope))
        wait_report(&(struct wait_report){.kind = scope.kind,
                                          .flags = flags,
                                          .object = scope.object,
                                          .start_ticks = scope.start_ticks,
                                          .end_ticks = ticks_now(),
                                          .wake = wake,
                                          .caller = caller,
                                          .function = 0});
}
