#include "sources/openmp/locks.h"

#include "sources/openmp/team.h"

// Between asking for a lock and getting it.
THREAD_STATE(struct lock_attempt, attempt_of);

struct taken_lock taken_locks[TAKEN_SLOTS];

static bool is_own(uint64_t lock)
{
    return LOAD(taken_slot(lock)->held) == lock &&
           LOAD(taken_slot(lock)->owner) == this_thread_session;
}

// True if it was marked already. The last owner is spared the atomic instruction: it has the cache
// line to itself, so hardly anyone can come between its load and its store.
static bool mark_taken(uint64_t lock)
{
    struct taken_lock *slot = taken_slot(lock);
    if (LOAD(slot->last_owner) != this_thread_session)
        return EXCHANGE(slot->lock, lock) == lock;
    bool was_marked = LOAD(slot->lock) == lock;
    STORE(slot->lock, lock);
    return was_marked;
}

static void publish_wanted(uint64_t lock, uint64_t since_ticks)
{
    struct wait_state *state = this_thread_session->wait_state;
    state->omp_owner = (uintptr_t)&taken_slot(lock)->held;
    state->omp_lock_since_ticks = since_ticks;
    STORE(state->omp_lock, lock);
}

void openmp_lock_wanted(struct thread *thread, enum lock_kind kind, uint64_t lock, uint64_t caller)
{
    struct lock_attempt *attempt = attempt_of(thread);
    if (!attempt)
        return;
    if (causal_page)
        delays_wait_begin();
    attempt->tally = NULL;
    attempt->expectation = LOCK_MAY_WAIT;
    if (is_own(lock)) {
        publish_wanted(lock, 0); // unless it is a nested one, the thread waits for itself
        return;
    }
    lock_note_site(lock, caller);
    if (kind == KIND_OMP_ORDERED || lock_is_watched(lock))
        *attempt = lock_attempt_begin(kind, lock, caller, LOCK_MAY_WAIT);
    if (kind != KIND_OMP_ORDERED && mark_taken(lock)) {
        if (!attempt->tally)
            *attempt = lock_attempt_begin(kind, lock, caller, LOCK_MUST_WAIT);
        attempt->expectation = LOCK_MUST_WAIT;
    }
    if (attempt->tally || attempt->expectation == LOCK_MUST_WAIT)
        publish_wanted(lock, attempt->start_ticks);
}

void openmp_lock_tested(struct thread *thread, uint64_t lock, uint64_t caller)
{
    struct lock_attempt *attempt = attempt_of(thread);
    if (!attempt)
        return;
    attempt->tally = NULL;
    if (is_own(lock))
        return;
    lock_note_site(lock, caller);
    if (lock_is_watched(lock))
        *attempt = lock_attempt_begin(KIND_OMP_LOCK, lock, caller, LOCK_CANNOT_WAIT);
    // Whether the test succeeds or not, somebody then holds it.
    mark_taken(lock);
}

// Who had the lock last, and when it let go: just now, if OMPT has not yet reported that.
static struct wake last_release(uint64_t lock)
{
    const struct taken_lock *slot = taken_slot(lock);
    const struct thread_session *holder = LOAD(slot->last_owner);
    const struct thread *thread = holder && LOAD(slot->held) == lock ? LOAD(holder->thread) : NULL;
    if (!thread || holder == this_thread_session)
        return (struct wake){0};
    return (struct wake){.thread = waker_id(agent.session->recorded_pid, thread->tid),
                         .ticks = LOAD(slot->owner) ? 0 : LOAD(slot->released_ticks)};
}

static void end_attempt(struct thread *thread, uint64_t lock, bool acquired, uint64_t holder_site,
                        struct wake wake)
{
    struct lock_attempt *attempt = attempt_of(thread);
    if (this_thread_session->wait_state->omp_lock)
        STORE(this_thread_session->wait_state->omp_lock, 0);
    if (causal_page)
        delays_wait_end(lock);
    if (!attempt || !attempt->tally || attempt->lock != lock)
        return;
    attempt->holder_site = holder_site;
    // Only now, since old runtimes report a failed test like the start of a wait.
    uint64_t ticks = lock_attempt_end(attempt, acquired), end_ticks = attempt->start_ticks + ticks;
    team_count_lock_wait(thread, ticks);
    attempt->tally = NULL;
    wake.ticks = wake.ticks > attempt->start_ticks ? wake.ticks : end_ticks;
    if (ticks)
        wait_report(&(struct wait_report){.kind = WAIT_OMP_LOCK,
                                          .flags = WAIT_SPINS,
                                          .object = lock,
                                          .start_ticks = attempt->start_ticks,
                                          .end_ticks = end_ticks,
                                          .wake = wake,
                                          .caller = lock_noted_site(lock)});
}

void openmp_lock_skipped(struct thread *thread, uint64_t lock)
{
    end_attempt(thread, lock, false, 0, last_release(lock));
}

void openmp_lock_acquired(struct thread *thread, uint64_t lock)
{
    struct taken_lock *slot = taken_slot(lock);
    const struct thread_session *owner = LOAD(slot->owner);
    uint64_t holder_site =
        owner && owner != this_thread_session && slot->held == lock ? LOAD(slot->site) : 0;
    bool is_nested = owner == this_thread_session && slot->held == lock;
    struct wake wake = last_release(lock);
    taken_set_owner(lock, lock_noted_site(lock), is_nested ? slot->depth + 1 : 0);
    end_attempt(thread, lock, true, holder_site, wake);
}

void openmp_lock_released(enum lock_kind kind, uint64_t lock)
{
    struct taken_lock *slot = taken_slot(lock);
    if (is_own(lock) && slot->depth) {
        slot->depth--;
        return;
    }
    delays_before_wake(~lock);
    const struct thread_session *owner = LOAD(slot->held) == lock ? LOAD(slot->owner) : NULL;
    bool is_watched = lock_is_watched(lock);
    if (is_watched && owner == this_thread_session)
        STORE(slot->released_ticks, ticks_now());
    if (is_watched)
        (owner && owner != this_thread_session ? lock_release_late : lock_release)(kind, lock);
    // A waiter may be entering itself as the owner just now. Without one, a store will do.
    if (owner != this_thread_session || (is_watched && !COMPARE_SWAP(slot->owner, owner, NULL)))
        return;
    if (!is_watched)
        STORE(slot->owner, NULL);
    STORE(slot->lock, 0);
}
