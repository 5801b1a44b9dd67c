// The waits of a team's threads, and who ends them. No runtime says that, so the members leave
// marks for each other: at a barrier, and when they make or finish a task.
#pragma once
#include "bare/hash.h"
#include "sources/waits/wait.h"

// Teams that run at once and have the same number may mistake each other's threads for their own.
#define TEAM_MARKS 256u

static inline unsigned team_number_for(uint64_t identity)
{
    return hash_word(identity) % TEAM_MARKS;
}

enum team_wait { TEAM_AT_BARRIER, TEAM_AT_TASKWAIT, TEAM_AT_END };

// One thread's part in one region.
struct team_member {
    struct team_marks *marks; // NULL in a team of one, and outside regions
    uint64_t region;          // an address in its code
    uint32_t generation;      // of the marks
    uint32_t barriers;        // that it has passed
    bool is_primary;
    struct wait_scope scope;
    uint64_t caller;
    enum team_wait awaits;
};

// On the primary thread, before the others start; and after all have ended.
void team_fork(unsigned team, uint64_t ticks);
void team_join(struct team_member *member, uint64_t ticks);

// Ends the wait since the thread's last region. `team` is TEAM_MARKS if there are no others.
void member_enter(struct team_member *member, unsigned team, uint64_t region, bool is_primary);
// Tells the recorder which team the thread is in, for an outer one when an inner one has ended.
void member_publish(const struct team_member *member);
// The thread has nothing to do, until it runs a task or the wait is over.
void member_pause(struct team_member *member, enum team_wait awaits, uint64_t caller,
                  uint64_t ticks);
void member_resume_for_task(struct team_member *member, uint64_t ticks);
void member_resume(struct team_member *member, uint64_t ticks);
// A worker that ends.
void member_leave(struct team_member *member);

void member_made_task(const struct team_member *member);
void member_finished_task(const struct team_member *member, uint64_t ticks);
