#include "sources/pthread/locks.h"

#include "agent/events/spans.h"
#include "agent/notifiers.h"
#include "agent/state.h"

// Waits under 10 microseconds count, but would only crowd the timeline.
#define SHORTEST_SLICES_PER_MS 100
// A watch ends when the lock is taken this often within this time without a wait: timing so many
// holds would slow the program.
#define UNCONTENDED_HOLDS 256
#define UNCONTENDED_MS 100
#define REMEMBERED 16
// Getting a free lock takes less than a microsecond, even with its cache line far away.
#define SHORTEST_WAITS_PER_MS 1000

// Changed mostly by whoever holds the lock. A race can misplace a wait, but no more.
struct __attribute__((aligned(CPU_CACHE_LINE_BYTES))) watch {
    uint64_t lock; // stays when the watch ends
    uint64_t since_ticks, uncontended_since_ticks;
    uint64_t flagged_ticks; // see lock_flag
    struct wire_tally *last_holder;
    uint32_t uncontended_holds;
    uint32_t turns; // goes up as a hold begins, and as it ends
};

struct thread_locks {
    struct hold {
        uint64_t lock, since_ticks;
        struct wire_tally *tally;
    } holds[REMEMBERED];
};

THREAD_STATE(struct thread_locks, locks_of);

#define LOCK_KIND_ENTRY(constant, name, is_held) {name, name " wait", is_held},
static struct {
    const char *name, *wait_name;
    bool is_held;
    struct cached_name cached_name, cached_wait_name;
} kinds[LOCK_KIND_COUNT] = {LOCK_KINDS(LOCK_KIND_ENTRY)};

DEFINE_FIELD(lock_sites);
uint64_t watched_locks[WATCHES];
static struct watch watches[WATCHES];

// The notes may be those of an earlier thread.
static void publish_sites(UNUSED struct thread *thread)
{
    for (size_t i = 0; i < LOCK_SITES; i++)
        STORE(lock_sites()->items[i], 0);
    this_thread_session->wait_state->lock_sites = (uintptr_t)lock_sites();
    this_thread_session->wait_state->session = (uintptr_t)this_thread_session;
}
ON(thread_start, publish_sites, IN_EVERY_SESSION);

static arena_ref kind_name(enum lock_kind kind)
{
    return cached_name_get(&kinds[kind].cached_name, NAME_PLAIN, kinds[kind].name, 0);
}

static struct watch *watch_of(uint64_t lock)
{
    return &watches[lock_hash(lock) % WATCHES];
}

void lock_flag(uint64_t lock, uint64_t ticks)
{
    uint64_t *place = &watched_locks[lock_hash(lock) % WATCHES];
    if (!agent.options.lock_waits || (LOAD(*place) && !watch_of(lock)->flagged_ticks))
        return;
    watch_of(lock)->flagged_ticks = ticks;
    STORE(*place, lock);
}

void lock_unwatch(uint64_t lock)
{
    if (lock_is_watched(lock))
        STORE(watched_locks[lock_hash(lock) % WATCHES], 0);
}

uint64_t lock_flagged_ticks(uint64_t lock)
{
    return watch_of(lock)->flagged_ticks;
}

// A watch from before a fork points into the parent's arena.
static bool watch_is_current(uint64_t lock)
{
    return lock_is_timed(lock) && watch_of(lock)->since_ticks >= agent.joined_ticks;
}

static void watch_begin(uint64_t lock, uint64_t ticks)
{
    *watch_of(lock) =
        (struct watch){.lock = lock, .since_ticks = ticks, .uncontended_since_ticks = ticks};
    STORE(watched_locks[lock_hash(lock) % WATCHES], lock);
}

// A lock looks uncontended while one thread takes it over and over, and another starves. The
// starved thread's wait is charged to the last holder that was seen.
static void watch_resume(uint64_t lock, uint64_t ticks)
{
    struct watch *watch = watch_of(lock);
    if (lock_is_timed(lock) || watch->lock != lock || watch->since_ticks < agent.joined_ticks)
        return;
    struct wire_tally *holder = LOAD(watch->last_holder);
    watch_begin(lock, ticks);
    STORE(watch->last_holder, holder);
}

static void watch_count_uncontended(uint64_t lock, uint64_t ticks)
{
    struct watch *watch = watch_of(lock);
    if (++watch->uncontended_holds < UNCONTENDED_HOLDS)
        return;
    if (ticks - watch->uncontended_since_ticks < UNCONTENDED_MS * agent.options.ticks_per_ms)
        STORE(watched_locks[lock_hash(lock) % WATCHES], 0);
    watch->uncontended_holds = 0;
    watch->uncontended_since_ticks = ticks;
}

struct lock_attempt lock_attempt_begin(enum lock_kind kind, uint64_t lock, uint64_t return_address,
                                       enum lock_expectation expectation)
{
    struct thread *thread = agent.options.lock_waits ? thread_if_recording() : NULL;
    struct thread_locks *state = thread && session_alive() ? locks_of(thread) : NULL;
    struct lock_attempt attempt = {.lock = lock, .kind = kind, .expectation = expectation};
    if (!state)
        return attempt;
    attempt.start_ticks = ticks_now();
    if (kinds[kind].is_held && !watch_is_current(lock))
        watch_begin(lock, attempt.start_ticks);
    attempt.tally = tally_for_likely_stack(thread, TALLY_LOCK, kind_name(kind), lock,
                                           return_address, attempt.start_ticks);
    attempt.turns = LOAD(watch_of(lock)->turns);
    // Here the time alone says whether the thread waited, so it must not include a stack walk.
    if (kind == KIND_OMP_ORDERED)
        attempt.start_ticks = ticks_now();
    return attempt;
}

static void count_wait(struct thread *thread, const struct lock_attempt *attempt, uint64_t ticks)
{
    uint64_t waited = ticks - attempt->start_ticks;
    FETCH_ADD(attempt->tally->values[LOCK_WAITS], 1);
    tally_add(attempt->tally, LOCK_WAIT_TIME, waited);
    watch_resume(attempt->lock, ticks);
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
        watch->uncontended_holds = 0;
        watch->uncontended_since_ticks = ticks;
    }
    if (agent.options.lock_calls || waited < agent.options.ticks_per_ms / SHORTEST_SLICES_PER_MS ||
        !slice_is_affordable(thread, ticks))
        return;
    arena_ref name = cached_name_get(&kinds[attempt->kind].cached_wait_name, NAME_WAIT,
                                     kinds[attempt->kind].wait_name, 0);
    struct arguments arguments;
    arguments.count = 0;
    ADD_ARGUMENT(&arguments, "lock", ARGUMENT_POINTER, attempt->lock);
    emit_at(thread, RECORD_BEGIN, name, &arguments, attempt->start_ticks);
    emit_at(thread, RECORD_END, name, NULL, ticks);
}

// Readers share a lock without waiting, and an ordered section is waited for while nobody is in it.
// For those two, the time that the attempt took decides too.
static bool has_waited(const struct lock_attempt *attempt, uint64_t ticks)
{
    if (attempt->expectation != LOCK_MAY_WAIT)
        return attempt->expectation == LOCK_MUST_WAIT;
    bool is_long =
        ticks - attempt->start_ticks > agent.options.ticks_per_ms / SHORTEST_WAITS_PER_MS;
    bool was_held = attempt->holder_site || LOAD(watch_of(attempt->lock)->turns) != attempt->turns;
    if (attempt->kind == KIND_OMP_ORDERED)
        return was_held || is_long;
    return was_held && (attempt->kind != KIND_RWLOCK || is_long);
}

static void watch_note_holder(uint64_t lock, struct wire_tally *holder)
{
    struct watch *watch = watch_of(lock);
    STORE(watch->last_holder, holder);
    STORE(watch->turns, watch->turns + 1);
}

uint64_t lock_attempt_end(const struct lock_attempt *attempt, bool acquired)
{
    struct thread *thread = thread_recorded();
    if (!attempt->tally || !thread || attempt->start_ticks < agent.joined_ticks)
        return 0;
    uint64_t ticks = ticks_now();
    bool waited = has_waited(attempt, ticks);
    uint64_t waited_ticks = waited ? ticks - attempt->start_ticks : 0;
    if (waited)
        count_wait(thread, attempt, ticks);
    if (!acquired || !kinds[attempt->kind].is_held)
        return waited_ticks;
    struct thread_locks *state = locks_of_if_made(thread);
    state->holds[lock_hash(attempt->lock) % REMEMBERED] =
        (struct hold){.lock = attempt->lock, .since_ticks = ticks, .tally = attempt->tally};
    // The holder is noted here too, since the next waiter may get in before the release is
    // reported.
    if (watch_is_current(attempt->lock))
        watch_note_holder(attempt->lock, attempt->tally);
    if (!waited)
        watch_count_uncontended(attempt->lock, ticks);
    return waited_ticks;
}

// Gives the tally that the hold was charged to, or NULL.
static struct wire_tally *end_hold(enum lock_kind kind, uint64_t lock)
{
    struct thread *thread = thread_if_recording();
    struct thread_locks *state = thread && session_alive() ? locks_of(thread) : NULL;
    if (!state || !watch_is_current(lock)) {
        lock_unwatch(lock);
        return NULL;
    }
    struct watch *watch = watch_of(lock);
    struct hold *remembered = &state->holds[lock_hash(lock) % REMEMBERED], hold = *remembered;
    if (hold.lock == lock)
        remembered->lock = 0;
    if (hold.lock != lock || hold.since_ticks < watch->since_ticks) {
        // It was taken before it was watched, so only the rest of the hold is known.
        hold.tally = tally_for_site(TALLY_LOCK, kind_name(kind), lock, lock_noted_site(lock));
        hold.since_ticks = watch->uncontended_since_ticks;
    }
    FETCH_ADD(hold.tally->values[LOCK_HOLDS], 1);
    tally_add(hold.tally, LOCK_HOLD_TIME, excess(ticks_now(), hold.since_ticks));
    return hold.tally;
}

void lock_release(enum lock_kind kind, uint64_t lock)
{
    struct wire_tally *holder = end_hold(kind, lock);
    if (holder)
        watch_note_holder(lock, holder);
}

void lock_release_late(enum lock_kind kind, uint64_t lock)
{
    end_hold(kind, lock);
}
