#include "sources/python/gil.h"

#include <pthread.h>

#include "agent/state.h"
#include "sources/pthread/wakes.h"
#include "sources/python/objects.h"

// A thread that has held the GIL for this long is to blame, and not those that come after it.
#define LONG_HOLD_MS 2
// A wait that has lasted this long may never end, so its sleep is reported as it goes on.
#define PUBLISHED_AFTER_MS 20

// The end of CPython's struct _gil_runtime_state, which is the same from 3.8 to 3.14.
struct gil {
    int locked;
    unsigned long switch_number;
    pthread_cond_t condition;
    pthread_mutex_t mutex;
    pthread_cond_t switch_condition;
    pthread_mutex_t switch_mutex;
};

// A waiter times out every 5 ms, to ask for the GIL again. All of that is one wait.
struct gil_wait {
    uint64_t start_ticks; // 0 if there is none
    struct wait_scope scope;
    uint64_t published_ticks; // until when
};

THREAD_STATE(struct gil_wait, gil_wait_of);

// The last that was waited for. Only subinterpreters can have others.
static const struct gil *known_gil;

static const struct gil *gil_of_thread(const struct python_layout *layout)
{
    // Where `locked` lies in _PyRuntime, from 3.8 to 3.11. Later an interpreter points at its GIL.
    static const uint16_t in_runtime[] = {1168, 368, 368, 376};
    enum { POINTER_IN_3_12 = 384, POINTER = 16, LOCKED = 16, LOCKED_IF_FREE_THREADED = 24 };
    if (layout->minor < 12)
        return (const struct gil *)(layout->runtime + in_runtime[layout->minor - 8]);
    uint64_t interpreter = python_interpreter_state();
    if (!interpreter)
        return NULL;
    uint64_t gil = *(uint64_t *)(interpreter + (layout->minor == 12 ? POINTER_IN_3_12 : POINTER));
    return (const struct gil *)(gil +
                                (layout->is_free_threaded ? LOCKED_IF_FREE_THREADED : LOCKED));
}

static bool is_condition_of(const struct gil *gil, uint64_t condition)
{
    return gil && (condition == (uintptr_t)&gil->condition ||
                   condition == (uintptr_t)&gil->switch_condition);
}

bool gil_has_condition(uint64_t condition, uint64_t caller)
{
    if (LIKELY(!python_holds(caller)) || !agent.options.wait_threshold_ticks)
        return false;
    if (is_condition_of(LOAD(known_gil), condition))
        return true;
    const struct python_layout *layout = python_layout();
    const struct gil *gil = layout ? gil_of_thread(layout) : NULL;
    if (!is_condition_of(gil, condition))
        return false;
    STORE(known_gil, gil);
    return true;
}

bool gil_has_mutex(uint64_t mutex)
{
    const struct gil *gil = LOAD(known_gil);
    return gil && (mutex == (uintptr_t)&gil->mutex || mutex == (uintptr_t)&gil->switch_mutex);
}

// No object has an odd address.
static uint64_t long_hold_key(uint64_t condition)
{
    return key_of_address(condition + 1);
}

bool gil_stamp(uint64_t condition)
{
    if (!is_condition_of(LOAD(known_gil), condition))
        return false;
    struct wake wake = wake_now();
    uint64_t key = key_of_address(condition);
    if (wake.ticks - stamp_find(key).wake.ticks > LONG_HOLD_MS * agent.options.ticks_per_ms)
        stamp_write(long_hold_key(condition), wake, 0);
    stamp_write(key, wake, 0);
    return true;
}

// Its sleep has been charged already if it was published.
static void end_wait(struct gil_wait *state, struct wait_report *wait, uint64_t end_ticks,
                     struct wake wake)
{
    wait->kind = WAIT_GIL;
    wait->flags = 0;
    wait->start_ticks = EXCHANGE(state->start_ticks, 0);
    wait->end_ticks = end_ticks;
    wait->wake = wake;
    if (state->scope.start_ticks) {
        wait_cancel(state->scope);
        state->scope.start_ticks = 0;
        wait_report(wait);
    } else if (wait_is_long_enough(wait)) {
        blocking_account(wait);
    }
}

static void publish(struct gil_wait *state, struct wait_report *wait, uint64_t end_ticks)
{
    if (!state->scope.start_ticks)
        state->scope = wait_begin(WAIT_GIL, wait->object);
    if (!state->scope.start_ticks)
        return;
    wait->start_ticks = MAX(state->start_ticks, state->published_ticks);
    wait->end_ticks = state->published_ticks = MAX(end_ticks, wait->start_ticks);
    blocking_account(wait);
}

// The thread has the GIL's mutex again, so the flag and the stamps do not change.
static void follow_wait(struct gil_wait *state, struct wait_report *wait, bool goes_on)
{
    uint64_t now_ticks = wait->end_ticks;
    state->start_ticks = state->start_ticks ? state->start_ticks : wait->start_ticks;
    struct wake last = wake_of(wait->object, state->start_ticks),
                after_long_hold = stamp_read(long_hold_key(wait->object), state->start_ticks + 1);
    if (after_long_hold.thread && (goes_on || after_long_hold.thread != last.thread)) {
        if (state->scope.start_ticks)
            publish(state, wait, after_long_hold.ticks);
        end_wait(state, wait, after_long_hold.ticks, after_long_hold);
        state->start_ticks = after_long_hold.ticks;
    }
    if (state->scope.start_ticks ||
        (goes_on &&
         now_ticks - state->start_ticks > PUBLISHED_AFTER_MS * agent.options.ticks_per_ms))
        publish(state, wait, now_ticks);
    if (!goes_on)
        end_wait(state, wait, now_ticks, last);
}

long wait_on_gil(const struct hook *hook, const long *words, uint64_t caller)
{
    uint64_t condition = (uint64_t)words[0];
    const struct python_layout *layout = python_layout();
    const struct gil *gil = LOAD(known_gil);
    gil = is_condition_of(gil, condition) || !layout ? gil : gil_of_thread(layout);
    struct wait_report wait = {.kind = WAIT_GIL, .object = condition, .caller = caller};
    long result;
    FETCH_ADD(waited_condition(condition)->waiters, 1);
    blocking_call_timed(hook, words, &wait, &result);
    FETCH_ADD(waited_condition(condition)->waiters, UINT32_MAX);
    struct gil_wait *state = wait.end_ticks ? gil_wait_of(thread_recorded()) : NULL;
    if (state)
        follow_wait(state, &wait, gil && condition == (uintptr_t)&gil->condition && gil->locked);
    return result;
}
