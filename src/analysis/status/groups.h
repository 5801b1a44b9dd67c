// Sorts the threads of a run's snapshots into groups that do the same thing in the same place.
#pragma once
#include "analysis/status/state_stack.h"

struct status_member {
    const struct snapshot *snapshot;
    const struct thread_state *thread;
};

struct status_group {
    VEC(struct status_member) members; // by rank, host and thread
    shown_frame_vec frames;            // of the first
    // The first threads of ranks or processes, and threads that hold others up or are held up. The
    // rest are helpers, such as those of a launcher or a runtime.
    bool is_major;
    bool is_awaited;
    uint64_t shortest_ns, longest_ns; // of their waits; 0 if they have none
};

typedef VEC(struct status_group) status_group_vec;

// The major groups come first, and of those the smallest: they are the odd ones out.
status_group_vec status_groups(const snapshot_vec *nodes);
void status_groups_free(status_group_vec *groups);

// "ranks 0-36,38-1023", or "thread 4712 (prefetch) of process 4711 (app)". The caller frees
// these texts.
char *group_who_text(const struct status_group *group, bool names_hosts);
// What `text_of` gives for the members; if they differ, that of the first and a remark.
char *group_shared_text(const struct status_group *group,
                        char *(*text_of)(const struct status_member *member));
char *member_call_text(const struct status_member *member);
char *member_waits_for_text(const struct status_member *member);

static inline bool state_computes(const struct thread_state *thread)
{
    return thread->activity == THREAD_RUNNING && !thread->since_ns;
}

static inline uint64_t member_waited_ns(const struct status_member *member)
{
    return member->thread->since_ns ? excess(member->snapshot->ns, member->thread->since_ns) : 0;
}
