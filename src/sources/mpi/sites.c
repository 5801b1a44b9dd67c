#include "sources/mpi/sites.h"

#include "agent/patching/modules.h"
#include "agent/sampling/stack.h"
#include "agent/state.h"
#include "bare/hash.h"

// Room for some 500 call paths in 64 KiB. More only cost walks.
#define STEP_SETS 1024
#define STEPS_PER_SET 4
#define FRAMES_OF_SHORT_CALL 2
#define FRAMES_OF_LONG_CALL 6
// Beside a call of 10 microseconds, comparing four more frames costs 0.2%.
#define LONG_CALLS_PER_MS 100
// Walks take 0.3% of a thread's time, and may run 15 ms ahead of that.
#define REST_PER_WALK 300
#define WALK_CREDIT_MS 4500
// A longer walk was preempted, and must not hold up the next ones.
#define LONGEST_WALKS_PER_MS 20
// Bounds the search for a return address that is not on the stack, as after a signal.
#define LARGEST_FRAME_WORDS 16384
#define NO_CALLER 0xffffffu

// One frame of a known call path. Its key is made of all the return addresses up to it, and of
// where Python is.
struct step {
    struct wire_tally *tally;    // of the latest walk that passed through it
    uint32_t check;              // the key's upper half
    uint32_t caller_word : 24;   // where the next return address lies, from `caller_sp`
    uint32_t frames_outside : 8; // of MPI's libraries, up to this one
};

struct site_cache {
    uint64_t next_walk_ticks, evictions;
    struct step steps[STEP_SETS][STEPS_PER_SET];
};

THREAD_STATE(struct site_cache, site_cache_of);

static ALWAYS_INLINE struct step *step_find(struct site_cache *cache, uint64_t key)
{
    struct step *set = cache->steps[key % STEP_SETS];
    for (unsigned i = 0; i < STEPS_PER_SET; i++)
        if (set[i].check == key >> 32 && set[i].tally)
            return &set[i];
    return NULL;
}

static struct step *step_place(struct site_cache *cache, uint64_t key)
{
    struct step *known = step_find(cache, key), *set = cache->steps[key % STEP_SETS];
    for (unsigned i = 0; !known && i < STEPS_PER_SET; i++)
        known = set[i].tally ? NULL : &set[i];
    return known ? known : &set[cache->evictions++ % STEPS_PER_SET];
}

// The bindings for Fortran and C++ are named like the library itself.
static bool is_in_mpi(uint64_t address)
{
    const struct module *module = module_table_find(modules_acquire(), address);
    bool is = module && module->name && text_after(text_base_name(module->name), "libmpi");
    modules_release();
    return is;
}

static uint32_t word_holding(const struct thread *thread, const uint64_t *sp, uint32_t first,
                             uint64_t return_address)
{
    for (uint32_t i = first; i < MIN(first + LARGEST_FRAME_WORDS, NO_CALLER) &&
                             thread_stack_holds(thread, (uintptr_t)&sp[i]);
         i++)
        if (sp[i] == return_address)
            return i;
    return NO_CALLER;
}

static void remember(struct site_cache *cache, const struct thread *thread, uint64_t key,
                     struct call_place place, struct wire_tally *tally)
{
    // A walk's addresses lie inside their calls, and its first ones are the agent's.
    const uint64_t *frame = tally->values + TALLY_VALUES, *end = frame + tally->key.frame_count;
    while (frame < end && *frame + 1 != place.return_address)
        frame++;
    struct step step = {.tally = tally};
    for (uint32_t first_word = 0;; first_word = step.caller_word + 1) {
        step.check = (uint32_t)(key >> 32);
        if (step.frames_outside || frame == end || !is_in_mpi(*frame))
            step.frames_outside++;
        step.caller_word =
            end - frame > 1 && !frame_is_named(frame[1]) &&
                    step.frames_outside < FRAMES_OF_LONG_CALL
                ? word_holding(thread, place.caller_sp, first_word, *++frame + 1) & NO_CALLER
                : NO_CALLER;
        *step_place(cache, key) = step;
        if (step.caller_word == NO_CALLER)
            return;
        key = hash_word(key ^ place.caller_sp[step.caller_word]);
    }
}

// `nearest` is the last frame that was as before, if any.
static NOINLINE struct wire_tally *walk(struct site_cache *cache, struct thread *thread,
                                        arena_ref name, struct call_place place, uint64_t key,
                                        const struct step *nearest)
{
    uint64_t start_ticks = ticks_now(), per_ms = agent.options.ticks_per_ms;
    if (!cache || start_ticks + WALK_CREDIT_MS * per_ms < cache->next_walk_ticks)
        return nearest && nearest->frames_outside >= FRAMES_OF_SHORT_CALL
                   ? nearest->tally
                   : tally_for_site(TALLY_CALLS, name, 0, place.return_address);
    struct wire_tally *tally = tally_for_stack(thread, TALLY_CALLS, name, 0);
    // There is none if a sandbox let a signal's handler interrupt another walk.
    if (!tally)
        return tally_for_site(TALLY_CALLS, name, 0, place.return_address);
    if (tally->self)
        remember(cache, thread, key, place, tally);
    cache->next_walk_ticks =
        MAX(cache->next_walk_ticks, start_ticks) +
        REST_PER_WALK * MIN(ticks_now() - start_ticks, per_ms / LONGEST_WALKS_PER_MS);
    return tally;
}

struct wire_tally *site_find(struct thread *thread, arena_ref name, struct call_place place,
                             uint64_t call_ticks)
{
    struct site_cache *cache = site_cache_of(thread);
    unsigned wanted = call_ticks * LONG_CALLS_PER_MS > agent.options.ticks_per_ms
                          ? FRAMES_OF_LONG_CALL
                          : FRAMES_OF_SHORT_CALL;
    uint64_t first_key = hash_word(place.return_address ^ (uintptr_t)place.caller_sp << 20 ^
                                   (uint64_t)name << 36 ^ stack_position(thread));
    const struct step *nearest = NULL, *step;
    for (uint64_t key = first_key; cache && (step = step_find(cache, key)); nearest = step) {
        if (step->frames_outside >= wanted || step->caller_word == NO_CALLER)
            return step->tally;
        // Two keys may share a check, and then the step is one of another depth of stack.
        if (UNLIKELY(!thread_stack_holds(thread, (uintptr_t)&place.caller_sp[step->caller_word])))
            break;
        key = hash_word(key ^ place.caller_sp[step->caller_word]);
    }
    return walk(cache, thread, name, place, first_key, nearest);
}
