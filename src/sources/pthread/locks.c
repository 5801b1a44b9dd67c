#include "sources/pthread/locks.h"

#include "agent/spans.h"

// Shorter waits count, but are not on the timeline.
#define SHORTEST_SLICES_PER_MS 100
// A watch ends when the lock is taken so often, so quickly, without a wait.
#define CALM_HOLDS 256
#define CALM_MS 100
#define REMEMBERED 16

// Changed mostly by whoever holds the lock. A race can misplace a wait, but no more.
struct __attribute__((aligned(CPU_CACHE_LINE_BYTES))) watch {
    uint64_t since_ticks, calm_since_ticks;
    struct wire_tally *last_holder;
    uint32_t calm_holds;
};

struct thread_locks {
    struct hold {
        uint64_t lock, since_ticks;
        struct wire_tally *tally;
    } holds[REMEMBERED];
};

#define LOCK_KIND_ENTRY(constant, name, is_held) {name, name " wait", is_held},
static struct {
    const char *name, *wait_name;
    bool is_held;
    struct label label, wait_label;
} kinds[LOCK_KIND_COUNT] = {LOCK_KINDS(LOCK_KIND_ENTRY)};

uint64_t watched_locks[WATCHES];
static struct watch watches[WATCHES];

static arena_ref kind_name(enum lock_kind kind)
{
    return label_name(&kinds[kind].label, NAME_PLAIN, kinds[kind].name, 0);
}

static struct watch *watch_of(uint64_t lock)
{
    return &watches[lock_hash(lock) % WATCHES];
}

// One from before a fork points into the parent's arena.
static bool watch_is_current(uint64_t lock)
{
    return lock_is_watched(lock) && watch_of(lock)->since_ticks >= agent.joined_ticks;
}

static void watch_begin(uint64_t lock, uint64_t ticks)
{
    *watch_of(lock) = (struct watch){ticks, ticks};
    STORE(watched_locks[lock_hash(lock) % WATCHES], lock);
}

static void watch_count_calm(uint64_t lock, uint64_t ticks)
{
    struct watch *watch = watch_of(lock);
    if (++watch->calm_holds < CALM_HOLDS)
        return;
    if (ticks - watch->calm_since_ticks < CALM_MS * agent.options.ticks_per_ms)
        STORE(watched_locks[lock_hash(lock) % WATCHES], 0);
    watch->calm_holds = 0;
    watch->calm_since_ticks = ticks;
}

struct lock_attempt lock_attempt_begin(enum lock_kind kind, uint64_t lock, uint64_t return_address,
                                       bool must_wait)
{
    struct thread *thread = agent.options.lock_waits ? thread_if_recording() : NULL;
    struct thread_locks *state =
        thread && session_alive() ? THREAD_STATE(thread, STATE_LOCKS, struct thread_locks) : NULL;
    struct lock_attempt attempt = {NULL, lock, 0, kind, must_wait};
    if (!state)
        return attempt;
    attempt.start_ticks = ticks_now();
    if (kinds[kind].is_held && !watch_is_current(lock))
        watch_begin(lock, attempt.start_ticks);
    attempt.tally =
        tally_near(thread, TALLY_LOCK, kind_name(kind), lock, return_address, attempt.start_ticks);
    return attempt;
}

static void count_wait(struct thread *thread, const struct lock_attempt *attempt, uint64_t ticks)
{
    uint64_t waited = ticks - attempt->start_ticks;
    FETCH_ADD(attempt->tally->values[LOCK_WAITS], 1);
    tally_add(attempt->tally, LOCK_WAIT_TIME, waited);
    if (kinds[attempt->kind].is_held && watch_is_current(attempt->lock)) {
        struct watch *watch = watch_of(attempt->lock);
        struct wire_tally *holder = LOAD(watch->last_holder);
        if (!holder && attempt->holder_site) {
            holder = tally_for_site(TALLY_LOCK, kind_name(attempt->kind), attempt->lock,
                                    attempt->holder_site);
            tally_add(holder, LOCK_HOLD_TIME, waited);
        }
        if (holder)
            tally_add(holder, LOCK_CAUSED_TIME, waited);
        watch->calm_holds = 0;
        watch->calm_since_ticks = ticks;
    }
    if (agent.options.lock_calls || waited < agent.options.ticks_per_ms / SHORTEST_SLICES_PER_MS ||
        !slice_is_affordable(thread, ticks))
        return;
    arena_ref name =
        label_name(&kinds[attempt->kind].wait_label, NAME_WAIT, kinds[attempt->kind].wait_name, 0);
    struct arguments arguments;
    arguments.count = 0;
    ADD_ARGUMENT(&arguments, "lock", ARGUMENT_POINTER, attempt->lock);
    emit_at(thread, RECORD_BEGIN, name, &arguments, attempt->start_ticks);
    emit_at(thread, RECORD_END, name, NULL, ticks);
}

void lock_attempt_end(const struct lock_attempt *attempt, bool acquired)
{
    struct thread *thread = this_lanes->thread;
    if (!attempt->tally || !thread || attempt->start_ticks < agent.joined_ticks)
        return;
    uint64_t ticks = ticks_now();
    if (attempt->must_wait)
        count_wait(thread, attempt, ticks);
    if (!acquired || !kinds[attempt->kind].is_held)
        return;
    struct thread_locks *state = thread->lanes->states[STATE_LOCKS];
    state->holds[lock_hash(attempt->lock) % REMEMBERED] =
        (struct hold){attempt->lock, ticks, attempt->tally};
    // Now too, since the next waiter may get in before the release is reported.
    if (watch_is_current(attempt->lock))
        STORE(watch_of(attempt->lock)->last_holder, attempt->tally);
    if (!attempt->must_wait)
        watch_count_calm(attempt->lock, ticks);
}

// Returns what it was counted for, or NULL.
static struct wire_tally *end_hold(enum lock_kind kind, uint64_t lock)
{
    struct thread *thread = thread_if_recording();
    struct thread_locks *state =
        thread && session_alive() ? THREAD_STATE(thread, STATE_LOCKS, struct thread_locks) : NULL;
    if (!state || !watch_is_current(lock)) {
        if (lock_is_watched(lock))
            STORE(watched_locks[lock_hash(lock) % WATCHES], 0);
        return NULL;
    }
    struct watch *watch = watch_of(lock);
    struct hold *remembered = &state->holds[lock_hash(lock) % REMEMBERED], hold = *remembered;
    if (hold.lock == lock)
        remembered->lock = 0;
    if (hold.lock != lock || hold.since_ticks < watch->since_ticks) {
        // It was taken before it was watched, so only the rest of the hold is known.
        hold.tally = tally_for_site(TALLY_LOCK, kind_name(kind), lock, lock_noted_site(lock));
        hold.since_ticks = watch->calm_since_ticks;
    }
    FETCH_ADD(hold.tally->values[LOCK_HOLDS], 1);
    tally_add(hold.tally, LOCK_HOLD_TIME, excess(ticks_now(), hold.since_ticks));
    return hold.tally;
}

void lock_release(enum lock_kind kind, uint64_t lock)
{
    struct wire_tally *holder = end_hold(kind, lock);
    if (holder)
        STORE(watch_of(lock)->last_holder, holder);
}

void lock_release_late(enum lock_kind kind, uint64_t lock)
{
    end_hold(kind, lock);
}
