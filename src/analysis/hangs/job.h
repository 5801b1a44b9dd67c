// The snapshots of all nodes as one job: its processes and threads, and the groups that they
// communicate in. Items are numbered from 1, and 0 is none.
#pragma once
#include "base/units.h"
#include "capture/snapshot/sources.h"

struct job_process {
    const struct snapshot *node;
    int pid;
    uint32_t rank, ranks;
    uint32_t first_thread, thread_count, main_thread;
    bool is_gone;
    bool is_unreachable;      // its node does not answer
    bool has_finalized;       // it has at least entered MPI_Finalize
    struct short_text ending; // if it is gone; empty if that is not known
};

struct job_thread {
    struct thread_state *state;
    uint32_t process;
    bool is_caller;        // of MPI or the like
    uint64_t completed_ns; // its last such call; 0 if there was none
    const struct source_state *needs;
    size_t need_count;
    VEC(const struct source_state *) queues; // the groups on a GPU that it was the last to use
};

struct group_member {
    uint32_t process;
    const struct source_state *source; // NULL if it has not published the group
    uint32_t collective_count;         // that follow `source`
};

struct job_group {
    uint64_t id;
    const char *name;
    uint32_t flags, size;
    VEC(struct group_member) members;
    // The rest is set by job_settle_group.
    bool is_settled;
    id_vec behind;          // the processes that have entered least
    uint64_t least_entered; // by those
    id_vec gone;            // members that have ended
    uint64_t unknown_count; // of members that are in no snapshot
    uint64_t mismatch;      // the first collective that members disagree on, or 0
};

struct job {
    VEC(struct job_process) processes;
    VEC(struct job_thread) threads;
    VEC(struct job_group) groups;
    number_vec messages; // sorted
    id_vec gone_ranks;
    struct map processes_by_pid, processes_by_rank, groups_by_id, processes_by_member;
    const snapshot_vec *nodes;
};

void job_open(struct job *job, const snapshot_vec *nodes);
void job_close(struct job *job);

uint32_t job_find_process(const struct job *job, const struct snapshot *node, int pid);
uint32_t job_find_thread(const struct job *job, const struct snapshot *node, int pid, int tid);
// The process with that rank in the group, as the process `asker` counts.
uint32_t job_find_member(const struct job *job, uint32_t asker, uint32_t group, int64_t rank);
// Whether that message, or a later one of its channel, is among those that are published.
bool job_has_message(const struct job *job, uint64_t id);

// Finds who is behind. It takes as long as the group is large, but only once.
const struct job_group *job_settle_group(struct job *job, uint32_t group);
// NULL if it is not among the member's last.
const struct source_state *member_collective(const struct group_member *member, uint64_t number);
bool collectives_agree(const struct source_state *a, const struct source_state *b);

static inline const struct job_process *job_process_of(const struct job *job, uint32_t thread)
{
    return &job->processes.items[job->threads.items[thread].process];
}

static inline const struct thread_state *job_state_of(const struct job *job, uint32_t thread)
{
    return job->threads.items[thread].state;
}

// How long before the thread's snapshot that moment was; 0 for the moment 0.
static inline uint64_t job_age_ns(const struct job *job, uint32_t thread, uint64_t ns)
{
    return ns ? excess(job_process_of(job, thread)->node->ns, ns) : 0;
}
