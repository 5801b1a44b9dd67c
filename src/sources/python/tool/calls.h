// What happens at each call and return, whichever way the interpreter reports them.
#pragma once
#include <linux/futex.h>

#include "sources/python/tool/callees.h"

struct tracer {
    const struct agent_options *options;
    struct source_session session;
    bool is_on, has_details;
    unsigned epoch; // changes when all threads have to catch up with something
};

// It belongs to a stack, so each greenlet has its own.
struct hiding {
    unsigned depth;    // of calls and blocks that hide what they call
    unsigned by_scope; // how many of those are kymo.noprofile
};

struct traced_thread {
    unsigned epoch, wanted;
    struct hiding hiding;
};

#define PER_THREAD __thread __attribute__((tls_model("initial-exec")))

extern __attribute__((visibility("hidden"))) struct tracer tracer;
extern __attribute__((visibility("hidden"))) PER_THREAD struct traced_thread here;

static ALWAYS_INLINE bool recorder_is_alive(void)
{
    return LOAD(*tracer.session.alive) & FUTEX_TID_MASK;
}

bool tracer_catch_up(bool is_call);

// Comes first in every event. False if tracing has ended. `is_call`: the innermost frame is new.
static ALWAYS_INLINE bool is_tracing(bool is_call)
{
    return LIKELY(here.epoch == tracer.epoch && recorder_is_alive()) || tracer_catch_up(is_call);
}

static ALWAYS_INLINE bool is_active(void)
{
    return !here.hiding.depth && (tracer.options->python || here.wanted);
}

bool enter_with_details(struct callee *callee, object *code);

// These two say whether the function is of any further interest.
static ALWAYS_INLINE bool enter(struct callee *callee, object *code)
{
    if (UNLIKELY(callee->treatment != TRACED)) {
        here.hiding.depth += callee->treatment == HIDES_CALLEES;
        return callee->treatment != SKIPPED;
    }
    if (is_active() &&
        !(UNLIKELY(tracer.has_details && code) ? enter_with_details(callee, code)
                                               : kymo_source_enter(&callee->function, NULL, 0)))
        callee->treatment = SKIPPED;
    return true;
}

static ALWAYS_INLINE bool leave(struct callee *callee)
{
    if (UNLIKELY(callee->treatment != TRACED)) {
        here.hiding.depth -= callee->treatment == HIDES_CALLEES && here.hiding.depth;
        return callee->treatment != SKIPPED;
    }
    if (is_active())
        kymo_source_leave(&callee->function);
    return true;
}

static inline void pass_builtin(object *callable, bool begins)
{
    struct callee *callee = callee_of_builtin(callable);
    if (callee)
        begins ? enter(callee, NULL) : leave(callee);
}
