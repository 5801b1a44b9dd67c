#include "sources/openmp/team_waits.h"

#include "wire/region_end.h"

// A mark that is younger than a microsecond is left as it is, so that a large team that comes all
// at once does not queue for its cache line. No wait that is reported is that short.
#define MARKS_PER_MS 1000

struct team_marks {
    struct __attribute__((aligned(CPU_CACHE_LINE_BYTES))) {
        struct wake forked;
        uint32_t generation;
        arena_ref end;           // a struct region_end, or 0
        uint32_t end_generation; // the agent's, whose arena that is in
    };
    struct __attribute__((aligned(CPU_CACHE_LINE_BYTES))) {
        // A thread may reach the next barrier before another has left this one.
        struct wake arrived[2];
        struct wake made_task, finished_task;
    };
};

static struct team_marks all_marks[TEAM_MARKS];

static struct wake mark_read(const struct wake *mark)
{
    return (struct wake){.thread = LOAD(mark->thread), .ticks = LOAD(mark->ticks)};
}

static void mark_write(struct wake *mark, struct wake wake)
{
    STORE(mark->thread, wake.thread);
    STORE(mark->ticks, wake.ticks);
}

static void mark_renew(struct wake *mark, uint64_t ticks)
{
    if (excess(ticks, LOAD(mark->ticks)) * MARKS_PER_MS > agent.options.ticks_per_ms)
        mark_write(mark, wake_at(ticks));
}

static struct wake later(struct wake a, struct wake b)
{
    return a.ticks > b.ticks ? a : b;
}

// Both runtimes spin for a while before they sleep. If the mark is older than the wait, the thread
// was the last itself, and the time was the runtime's own.
static void report(const struct team_member *member, enum wait_kind kind, uint64_t start_ticks,
                   uint64_t end_ticks, struct wake wake)
{
    if (wake.ticks <= start_ticks)
        return;
    // A worker has left the region by then, so its stack would not show which it was.
    bool is_outside = member->awaits == TEAM_AT_END && kind == WAIT_OMP_BARRIER;
    wait_report(&(struct wait_report){.kind = kind,
                                      .flags = WAIT_SPINS,
                                      .object = member->region,
                                      .start_ticks = start_ticks,
                                      .end_ticks = end_ticks,
                                      .wake = wake,
                                      .caller = member->caller + kind,
                                      .function = is_outside ? member->region : 0});
}

// Gives its start, or 0 if the thread has not waited long enough for a report. Then no mark need be
// fetched from another core.
static uint64_t take_wait(struct team_member *member, uint64_t ticks)
{
    uint64_t start_ticks = member->scope.start_ticks;
    if (start_ticks)
        wait_cancel(member->scope);
    member->scope.start_ticks = 0;
    bool is_long = excess(ticks, start_ticks) * SHORTEST_SLEEPS_PER_MS > agent.options.ticks_per_ms;
    return is_long && start_ticks >= agent.joined_ticks ? start_ticks : 0;
}

static struct wake *arrival_mark(const struct team_member *member)
{
    return &member->marks->arrived[member->barriers % 2];
}

static struct region_end *end_of(const struct team_marks *marks)
{
    return arena_at(&agent.session->arena, LOAD(marks->end), sizeof(struct region_end));
}

void team_fork(unsigned team, uint64_t ticks)
{
    struct team_marks *marks = &all_marks[team];
    if (UNLIKELY(marks->end_generation != agent.generation)) {
        STORE(marks->end, arena_carve(&agent.session->arena, sizeof(struct region_end)));
        marks->end_generation = agent.generation;
    }
    mark_write(&marks->forked, wake_at(ticks));
    STORE(marks->generation, marks->generation + 1);
}

void team_join(struct team_member *member, uint64_t ticks)
{
    if (!member->marks)
        return;
    struct wake last = mark_read(arrival_mark(member));
    struct region_end *end = end_of(member->marks);
    if (end) {
        mark_write(&end->last, last);
        end->region = member->region;
        STORE(end->generation, member->generation);
    }
    uint64_t start_ticks = take_wait(member, ticks);
    if (start_ticks)
        report(member, WAIT_OMP_BARRIER, start_ticks, ticks, last);
}

// A worker waits for the rest of its team, and then for the next region. Gives the start of what is
// left after the first part, or 0.
static uint64_t report_final_barrier(struct team_member *member, uint64_t ticks)
{
    uint64_t start_ticks = take_wait(member, ticks);
    if (!start_ticks)
        return 0;
    const struct region_end *end = end_of(member->marks);
    // In a team that is being dissolved, a worker can be quicker than the primary thread.
    struct wake last = end && LOAD(end->generation) == member->generation ? mark_read(&end->last)
                       : LOAD(member->marks->generation) == member->generation
                           ? mark_read(arrival_mark(member))
                           : (struct wake){0};
    report(member, WAIT_OMP_BARRIER, start_ticks, last.ticks, last);
    return MAX(start_ticks, last.ticks);
}

void member_publish(const struct team_member *member)
{
    this_thread_session->wait_state->omp_team =
        member->marks ? (uint16_t)(member->marks - all_marks + 1) : 0;
}

void member_enter(struct team_member *member, unsigned team, uint64_t region, bool is_primary)
{
    struct team_marks *marks = team < TEAM_MARKS ? &all_marks[team] : NULL;
    uint64_t ticks = member->scope.start_ticks ? ticks_now() : 0,
             idle_ticks = report_final_barrier(member, ticks);
    if (idle_ticks && marks)
        report(member, WAIT_OMP_IDLE, idle_ticks, ticks, mark_read(&marks->forked));
    *member = (struct team_member){.marks = agent.options.wait_threshold_ticks ? marks : NULL,
                                   .region = region,
                                   .generation = marks ? LOAD(marks->generation) : 0,
                                   .is_primary = is_primary};
    // Alone in a region, a thread is still missed by the team around that.
    if (marks)
        member_publish(member);
}

void member_leave(struct team_member *member)
{
    uint64_t idle_ticks =
        member->awaits == TEAM_AT_END ? report_final_barrier(member, ticks_now()) : 0;
    if (idle_ticks)
        wait_report(&(struct wait_report){.kind = WAIT_OMP_IDLE,
                                          .flags = WAIT_SPINS | WAIT_UNFINISHED,
                                          .object = member->region,
                                          .start_ticks = idle_ticks,
                                          .end_ticks = ticks_now()});
}

void member_pause(struct team_member *member, enum team_wait awaits, uint64_t caller,
                  uint64_t ticks)
{
    if (!member->marks)
        return;
    member->awaits = awaits;
    member->caller = awaits == TEAM_AT_END ? member->region : caller;
    if (awaits != TEAM_AT_TASKWAIT)
        mark_renew(arrival_mark(member), ticks);
    if (awaits == TEAM_AT_END && !member->is_primary)
        member->scope = wait_begin(WAIT_OMP_IDLE,
                                   (uint64_t)member->generation << 32 | LOAD(member->marks->end));
    else
        member->scope = wait_begin(awaits == TEAM_AT_TASKWAIT ? WAIT_OMP_TASK : WAIT_OMP_BARRIER,
                                   member->region);
}

// A task can be run once it is made, or once the one that it depends on has finished.
void member_resume_for_task(struct team_member *member, uint64_t ticks)
{
    uint64_t start_ticks = take_wait(member, ticks);
    if (start_ticks)
        report(
            member, WAIT_OMP_TASK, start_ticks, ticks,
            later(mark_read(&member->marks->made_task), mark_read(&member->marks->finished_task)));
}

void member_resume(struct team_member *member, uint64_t ticks)
{
    uint64_t start_ticks = take_wait(member, ticks);
    bool is_barrier = member->awaits == TEAM_AT_BARRIER;
    if (start_ticks)
        report(member, is_barrier ? WAIT_OMP_BARRIER : WAIT_OMP_TASK, start_ticks, ticks,
               mark_read(is_barrier ? arrival_mark(member) : &member->marks->finished_task));
    member->barriers += is_barrier;
}

void member_made_task(const struct team_member *member)
{
    if (member->marks)
        mark_renew(&member->marks->made_task, ticks_now());
}

void member_finished_task(const struct team_member *member, uint64_t ticks)
{
    if (member->marks)
        mark_renew(&member->marks->finished_task, ticks);
}
