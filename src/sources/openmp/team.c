#include "sources/openmp/team.h"

#include "agent/events/tally.h"
#include "agent/state.h"

#define MAX_LEVELS 8u

// What the thread is doing in one region.
struct membership {
    struct wire_tally *tally;     // NULL if that is not recorded
    uint64_t working_since_ticks; // 0 while it waits
    uint64_t activities;          // a bit for each that is open, innermost lowest: 1 if it is work
    uint64_t taskwaits;           // likewise: 1 if it waits for tasks only
    bool is_in_team;              // of several threads, in this region or in one around it
    bool has_ended;               // its implicit task
    struct team_member waits;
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
    bool awaits_implicit_task; // of the region that it has just started
};

THREAD_STATE(struct thread_team, team_of);

static arena_ref region_name(uint64_t address)
{
    return name_intern_at(NAME_OPENMP, "omp parallel", address);
}

// Gives the time, or 0 if nothing needs it.
static uint64_t change_activities(struct membership *member, uint64_t activities)
{
    uint64_t ticks = member->tally || member->waits.marks ? ticks_now() : 0;
    if (member->working_since_ticks && member->tally)
        tally_add(member->tally, REGION_WORK_TIME, ticks - member->working_since_ticks);
    member->activities = activities;
    member->working_since_ticks = activities & 1 ? ticks : 0;
    return ticks;
}

static uint64_t activity_begin(struct membership *member, bool is_work, bool is_taskwait)
{
    member->taskwaits = member->taskwaits << 1 | is_taskwait;
    return change_activities(member, member->activities << 1 | is_work);
}

static uint64_t activity_end(struct membership *member)
{
    member->taskwaits >>= 1;
    return change_activities(member, member->activities >> 1);
}

// Of the innermost activity, if that is no work.
static enum team_wait awaited(const struct membership *member)
{
    return member->taskwaits & 1 ? TEAM_AT_TASKWAIT
           : member->has_ended   ? TEAM_AT_END
                                 : TEAM_AT_BARRIER;
}

// All the time of a nested region is work for the region around it.
void region_begin(struct thread *thread, uint64_t address, unsigned team_number)
{
    struct thread_team *team = team_of(thread);
    if (!team)
        return;
    arena_ref region = region_name(address);
    uint64_t ticks = ticks_now();
    team_fork(team_number, ticks);
    if (team->level < MAX_LEVELS)
        team->started[team->level] =
            (struct started_region){.name = region,
                                    .threads = 1,
                                    .start_ticks = thread_is_recording(thread) ? ticks : 0,
                                    .outer = team->member};
    team->level++;
    team->member = (struct membership){.is_in_team = team->member.is_in_team};
    team->awaits_implicit_task = true;
    span_push(thread, SPAN_REGION, region, NULL);
}

void region_end(struct thread *thread)
{
    struct thread_team *team = team_of(thread);
    if (!team || !team->level)
        return;
    uint64_t ticks = change_activities(&team->member, 0);
    team_join(&team->member.waits, ticks);
    span_pop(thread, SPAN_REGION);
    team->awaits_implicit_task = false;
    team->member = (struct membership){0};
    if (--team->level >= MAX_LEVELS)
        return;
    const struct started_region *started = &team->started[team->level];
    team->member = started->outer;
    if (started->threads > 1)
        member_publish(&team->member.waits);
    if (!started->start_ticks)
        return;
    struct wire_tally *tally = tally_for(TALLY_REGION, started->name, 0);
    ticks = (ticks ? ticks : ticks_now()) - started->start_ticks;
    FETCH_ADD(tally->values[REGION_TIME], ticks);
    FETCH_ADD(tally->values[REGION_TEAM_TIME], ticks * started->threads);
    if (started->outer.is_in_team)
        FETCH_ADD(tally->values[REGION_NESTED_TIME], ticks);
    tally_add(tally, REGION_CALLS, 1);
}

void implicit_task_begin(struct thread *thread, uint64_t address, unsigned team_number,
                         unsigned number, unsigned threads)
{
    struct thread_team *team = team_of(thread);
    if (!team)
        return;
    bool started_it = team->awaits_implicit_task;
    team->awaits_implicit_task = false;
    if (started_it && team->level <= MAX_LEVELS)
        team->started[team->level - 1].threads = threads;
    member_enter(&team->member.waits, threads > 1 ? team_number : TEAM_MARKS, address, started_it);
    arena_ref region = region_name(address);
    // The primary thread is in the region's slice already.
    span_push(thread, SPAN_IMPLICIT_TASK, started_it ? 0 : region, NULL);
    team->member = (struct membership){.tally = region && thread_is_recording(thread)
                                                    ? tally_for(TALLY_REGION, region, number)
                                                    : NULL,
                                       .is_in_team = team->member.is_in_team || threads > 1,
                                       .waits = team->member.waits};
    change_activities(&team->member, 1);
}

void implicit_task_end(struct thread *thread)
{
    struct thread_team *team = team_of(thread);
    if (!team || !span_pop(thread, SPAN_IMPLICIT_TASK))
        return;
    team->member.has_ended = true;
    team->member.taskwaits = 0;
    member_pause(&team->member.waits, TEAM_AT_END, 0, change_activities(&team->member, 0));
}

void task_made(struct thread *thread)
{
    const struct thread_team *team = team_of_if_made(thread);
    if (team)
        member_made_task(&team->member.waits);
}

void task_begin(struct thread *thread, uint64_t address)
{
    struct thread_team *team = team_of(thread);
    if (team)
        member_resume_for_task(&team->member.waits, activity_begin(&team->member, true, false));
    span_push(thread, SPAN_TASK, name_intern_at(NAME_OPENMP, "omp task", address), NULL);
}

void task_end(struct thread *thread)
{
    struct thread_team *team = team_of(thread);
    if (!span_pop(thread, SPAN_TASK) || !team)
        return;
    struct membership *member = &team->member;
    uint64_t ticks = activity_end(member);
    member_finished_task(&member->waits, ticks);
    if (!(member->activities & 1))
        member_pause(&member->waits, awaited(member), member->waits.caller, ticks);
}

void synchronization_begin(struct thread *thread, arena_ref name, enum team_wait awaits,
                           uint64_t caller)
{
    struct thread_team *team = team_of(thread);
    // One of libgomp's functions may call another.
    bool was_working = team && team->member.activities & 1;
    uint64_t ticks = team ? activity_begin(&team->member, false, awaits == TEAM_AT_TASKWAIT) : 0;
    if (was_working)
        member_pause(&team->member.waits, awaits, caller, ticks);
    span_push(thread, SPAN_SYNCHRONIZATION, name, NULL);
}

void synchronization_end(struct thread *thread)
{
    struct thread_team *team = team_of(thread);
    if (!span_pop(thread, SPAN_SYNCHRONIZATION) || !team)
        return;
    uint64_t ticks = activity_end(&team->member);
    if (team->member.activities & 1)
        member_resume(&team->member.waits, ticks);
}

static void leave_team(UNUSED struct record_usage *usage)
{
    struct thread *thread = thread_recorded();
    struct thread_team *team = thread ? team_of_if_made(thread) : NULL;
    if (team)
        member_leave(&team->member.waits);
}
ON(thread_usage, leave_team, IN_EVERY_SESSION);

void team_count_lock_wait(struct thread *thread, uint64_t ticks)
{
    struct thread_team *team = team_of_if_made(thread);
    if (team && team->member.working_since_ticks)
        team->member.working_since_ticks += ticks;
}
