#include "sources/openmp/team.h"

#include "agent/delays.h"

#define MAX_LEVELS 8u
#define TAKEN_SLOTS 256

// What the thread is doing in one region.
struct membership {
    struct wire_tally *tally;     // NULL if that is not recorded
    uint64_t working_since_ticks; // 0 while it waits
    uint64_t activities;          // a bit for each that is open, innermost lowest: 1 if it is work
};

struct started_region {
    arena_ref name;
    unsigned threads;
    uint64_t start_ticks; // 0 if it is not recorded
    struct membership outer;
};

struct thread_team {
    struct membership member;
    unsigned level; // may exceed the room
    struct started_region started[MAX_LEVELS];
    bool awaits_own_share; // of the region that it has just started
    struct lock_attempt attempt;
};

// No runtime shows whether its locks are taken. The padding keeps them from slowing each other.
// OMPT reports a release once the lock is free, when the next owner may already have it.
static struct __attribute__((aligned(CPU_CACHE_LINE_BYTES))) taken_lock {
    uint64_t lock, site;
    const void *owner;
} taken[TAKEN_SLOTS];

static struct thread_team *team_of(struct thread *thread)
{
    return THREAD_STATE(thread, STATE_OPENMP, struct thread_team);
}

arena_ref openmp_region_name(uint64_t address)
{
    return name_intern_at(NAME_OPENMP, "omp parallel", address);
}

arena_ref openmp_task_name(uint64_t address)
{
    return name_intern_at(NAME_OPENMP, "omp task", address);
}

static void change_activities(struct membership *member, uint64_t activities)
{
    uint64_t ticks = member->tally ? ticks_now() : 0;
    if (member->working_since_ticks && ticks)
        tally_add(member->tally, REGION_WORK_TIME, ticks - member->working_since_ticks);
    member->activities = activities;
    member->working_since_ticks = activities & 1 ? ticks : 0;
}

static void activity_begin(struct thread *thread, bool is_work)
{
    struct thread_team *team = team_of(thread);
    if (team)
        change_activities(&team->member, team->member.activities << 1 | is_work);
}

static void activity_end(struct thread *thread)
{
    struct thread_team *team = team_of(thread);
    if (team)
        change_activities(&team->member, team->member.activities >> 1);
}

// For the region around it, all of a nested one is work.
void region_begin(struct thread *thread, arena_ref region)
{
    struct thread_team *team = team_of(thread);
    if (!team)
        return;
    if (team->level < MAX_LEVELS)
        team->started[team->level] = (struct started_region){
            region, 1, thread_is_recording(thread) ? ticks_now() : 0, team->member};
    team->level++;
    team->member = (struct membership){0};
    team->awaits_own_share = true;
    span_push(thread, SPAN_REGION, region, NULL);
}

void region_end(struct thread *thread)
{
    struct thread_team *team = team_of(thread);
    if (!team || !team->level)
        return;
    span_pop(thread, SPAN_REGION);
    change_activities(&team->member, 0);
    team->awaits_own_share = false;
    team->member = (struct membership){0};
    if (--team->level >= MAX_LEVELS)
        return;
    const struct started_region *started = &team->started[team->level];
    team->member = started->outer;
    if (!started->start_ticks)
        return;
    struct wire_tally *tally = tally_for(TALLY_REGION, started->name, 0);
    uint64_t ticks = ticks_now() - started->start_ticks;
    FETCH_ADD(tally->values[REGION_TIME], ticks);
    FETCH_ADD(tally->values[REGION_TEAM_TIME], ticks * started->threads);
    tally_add(tally, REGION_CALLS, 1);
}

void share_begin(struct thread *thread, arena_ref region, unsigned number, unsigned threads)
{
    struct thread_team *team = team_of(thread);
    if (!team)
        return;
    bool started_it = team->awaits_own_share;
    team->awaits_own_share = false;
    if (started_it && team->level <= MAX_LEVELS)
        team->started[team->level - 1].threads = threads;
    // The starter is in the region's slice already.
    span_push(thread, SPAN_SHARE, started_it ? 0 : region, NULL);
    team->member = (struct membership){
        region && thread_is_recording(thread) ? tally_for(TALLY_REGION, region, number) : NULL};
    change_activities(&team->member, 1);
}

void share_end(struct thread *thread)
{
    struct thread_team *team = team_of(thread);
    if (team && span_pop(thread, SPAN_SHARE))
        change_activities(&team->member, 0);
}

void task_begin(struct thread *thread, arena_ref task)
{
    activity_begin(thread, true);
    span_push(thread, SPAN_TASK, task, NULL);
}

void task_end(struct thread *thread)
{
    if (span_pop(thread, SPAN_TASK))
        activity_end(thread);
}

void synchronization_begin(struct thread *thread, arena_ref name)
{
    activity_begin(thread, false);
    span_push(thread, SPAN_SYNCHRONIZATION, name, NULL);
}

void synchronization_end(struct thread *thread)
{
    if (span_pop(thread, SPAN_SYNCHRONIZATION))
        activity_end(thread);
}

void openmp_lock_wanted(struct thread *thread, enum lock_kind kind, uint64_t lock, uint64_t caller)
{
    struct thread_team *team = team_of(thread);
    if (!team)
        return;
    bool must_wait = LOAD(taken[lock_hash(lock) % TAKEN_SLOTS].lock) == lock;
    if (agent.causal)
        delays_wait_begin();
    lock_note_site(lock, caller);
    team->attempt = (struct lock_attempt){0};
    if (must_wait || lock_is_watched(lock))
        team->attempt = lock_attempt_begin(kind, lock, caller, must_wait);
    if (team->attempt.must_wait)
        activity_begin(thread, false);
}

void openmp_lock_acquired(struct thread *thread, uint64_t lock)
{
    struct thread_team *team = team_of(thread);
    struct taken_lock *slot = &taken[lock_hash(lock) % TAKEN_SLOTS];
    uint64_t holder_site = LOAD(slot->lock) == lock ? LOAD(slot->site) : 0;
    STORE(slot->owner, (const void *)this_lanes);
    STORE(slot->site, lock_noted_site(lock));
    STORE(slot->lock, lock);
    if (agent.causal)
        delays_wait_end(lock);
    if (!team || team->attempt.lock != lock)
        return;
    team->attempt.holder_site = holder_site;
    lock_attempt_end(&team->attempt, true);
    if (team->attempt.must_wait)
        activity_end(thread);
    team->attempt = (struct lock_attempt){0};
}

void openmp_lock_released(enum lock_kind kind, uint64_t lock)
{
    delays_pass(~lock);
    struct taken_lock *slot = &taken[lock_hash(lock) % TAKEN_SLOTS];
    bool is_late = LOAD(slot->lock) == lock && LOAD(slot->owner) != this_lanes;
    if (lock_is_watched(lock))
        (is_late ? lock_release_late : lock_release)(kind, lock);
    if (LOAD(slot->owner) == this_lanes)
        STORE(slot->lock, 0);
}
