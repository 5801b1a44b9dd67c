// Times the garbage collector. Its function is static, and nameless in a stripped build, so it is
// found by a message that it can print. gc.callbacks would do too, but the program can see those.
//
// Compilers drop or reorder that function's arguments, so the generation is read from the counts
// that gc.get_stats() shows.
#include "agent/events/names.h"
#include "agent/sampling/labels.h"
#include "agent/state.h"
#include "bare/hook_name.h"
#include "sources/python/event_loops.h"
#include "sources/python/events.h"
#include "sources/python/objects.h"

#define GENERATIONS 3
// A walk takes some 5 microseconds: one for each pause of a millisecond, and one each millisecond
// among the others.
#define WALKS_PER_MS 1
#define WALK_BURST 1000

struct generation_counts {
    uint64_t collections, collected, uncollectable;
};

// As up to 3.12.
struct collector_state {
    struct generation {
        uint64_t head[2], threshold_and_count;
    } generations[GENERATIONS];
    const struct generation *youngest;
    struct generation permanent;
    struct generation_counts counts[GENERATIONS];
};

struct thread_collections {
    struct event_series series;
    struct allowance walks;
    uint64_t interpreter;
    const struct generation_counts *counts; // of that
};

THREAD_STATE(struct thread_collections, collections_of);

// Its place moves between patch releases, but it points at its own beginning.
static const struct generation_counts *search_counts(uint64_t owner)
{
    enum { SEARCHED_BYTES = 1280 }; // the state has been seen up to byte 700
    for (uint64_t at = owner; at < owner + SEARCHED_BYTES; at += sizeof(uint64_t)) {
        const struct collector_state *state = (const struct collector_state *)at;
        if (state->youngest == state->generations)
            return state->counts;
    }
    return NULL;
}

static const struct generation_counts *find_counts(const struct python_layout *layout,
                                                   uint64_t interpreter)
{
    // Which words of _Py_DebugOffsets give the collector's state, and its flag after the counts.
    static const struct {
        unsigned state, collecting;
    } words[] = {{.state = 10, .collecting = 72}, {.state = 11, .collecting = 82}};
    if (layout->minor < 13)
        return search_counts(layout->minor < 9 ? layout->runtime : interpreter);
    size_t version = (size_t)layout->minor - 13;
    if (version >= COUNT_OF(words))
        return NULL;
    const uint64_t *offsets = (const uint64_t *)layout->debug_offsets;
    return (const struct generation_counts *)(interpreter + offsets[words[version].state] +
                                              offsets[words[version].collecting]) -
           GENERATIONS;
}

// NULL if this collection cannot be followed.
static const struct generation_counts *counts_of(struct thread *thread)
{
    const struct python_layout *layout = python_layout();
    struct thread_collections *state = layout && session_alive() ? collections_of(thread) : NULL;
    uint64_t interpreter = state ? python_interpreter_state() : 0;
    if (!interpreter)
        return NULL;
    if (state->interpreter != interpreter)
        state->counts = find_counts(layout, interpreter);
    state->interpreter = interpreter;
    return state->counts;
}

static void report(struct thread *thread, uint64_t start_ticks, uint64_t end_ticks,
                   unsigned generation, uint64_t freed)
{
    struct thread_collections *state = collections_of_if_made(thread);
    struct record_python record;
    if (!state || !python_event_admit(&state->series, start_ticks, end_ticks, &record))
        return;
    record.generation = generation;
    record.freed = freed;
    python_event_report(thread, PYTHON_COLLECTION, end_ticks, &record,
                        record.ticks >= agent.options.ticks_per_ms / WALKS_PER_MS ||
                            allowance_take(&state->walks, end_ticks, WALKS_PER_MS, WALK_BURST));
}

static NOINLINE long collect(long a, long b, long c, long d, long e, long f,
                             const struct hook *hook)
{
    event_loops_watch();
    struct thread *thread = thread_if_followed();
    const struct generation_counts *counts = thread ? counts_of(thread) : NULL;
    if (!counts)
        return ((word_function *)hook->original)(a, b, c, d, e, f);

    struct generation_counts before[GENERATIONS];
    memcpy(before, counts, sizeof before);
    stack_label_push(thread, CONSTANT_NAME(NAME_LABEL, COLLECTOR_FRAME_NAME),
                     (uintptr_t)__builtin_frame_address(0));
    uint64_t start_ticks = ticks_now();
    long result = ((word_function *)hook->original)(a, b, c, d, e, f);
    uint64_t end_ticks = ticks_now();
    stack_label_pop(thread);

    // A finalizer may have forked. If no count has risen, there was nothing to do.
    thread = thread_if_recording();
    for (unsigned i = 0; thread && start_ticks >= agent.joined_ticks && i < GENERATIONS; i++) {
        if (counts[i].collections != before[i].collections) {
            report(thread, start_ticks, end_ticks, i, counts[i].collected - before[i].collected);
            break;
        }
    }
    return result;
}

#define COLLECTS(copy)                                                                        \
    static word_function replace_##copy;                                                      \
    HOOK_ENTRY_NAMED(copy, HOOK_NAME_BY_TEXT(PyGC_Collect, "gc: collecting generation"),      \
                     .replacement = (void *)replace_##copy, IN_CPYTHON, .is_optional = true); \
    static long replace_##copy WORDS                                                          \
    {                                                                                         \
        return collect(a, b, c, d, e, f, &hook_##copy);                                       \
    }

// GCC makes a second copy for the calls that collect everything.
COLLECTS(collector)
COLLECTS(second_collector)
