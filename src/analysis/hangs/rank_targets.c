#include "analysis/hangs/rank_targets.h"

#include <strings.h>

#include "analysis/hangs/rank_waits.h"
#include "analysis/status/groups.h"
#include "analysis/status/state_stack.h"
#include "analysis/summaries/known_function.h"
#include "bare/text.h"

// Of the ranges of ranks that all threads together get as targets: 200 MB.
#define MOST_TARGETS 8000000u

typedef VEC(struct wait_target) target_vec;

static void add_target(target_vec *targets, const struct job_process *process,
                       enum target_role role)
{
    struct wait_target *last = targets->count ? &VEC_LAST(*targets) : NULL;
    if (last && last->first_rank + last->rank_count == process->rank && last->role == role &&
        last->has_ended == process->is_gone)
        last->rank_count++;
    else if (process->ranks)
        VEC_PUSH(*targets, {.role = role,
                            .first_rank = process->rank,
                            .rank_count = 1,
                            .has_ended = process->is_gone});
}

static void add_processes(target_vec *targets, const struct job *job, const id_vec *processes,
                          enum target_role role)
{
    number_vec sorted = {0};
    VEC_EACH (process, *processes)
        VEC_PUSH(sorted, key_pair(job->processes.items[*process].rank, *process));
    VEC_SORT(sorted, number_order);
    VEC_EACH (key, sorted)
        if (key == sorted.items || key[-1] != *key)
            add_target(targets, &job->processes.items[(uint32_t)*key], role);
    VEC_FREE(sorted);
}

static void list_targets(target_vec *targets, const struct job *job, const struct rank_wait *wait)
{
    const struct job_group *group = &job->groups.items[wait->group];
    id_vec listed = {0};
    if (wait->cause == CAUSE_ANY_PEER)
        VEC_EACH (member, group->members)
            VEC_PUSH(listed, member->process);
    add_processes(targets, job,
                  wait->cause == CAUSE_ABSENT ? &group->behind
                  : wait->cause == CAUSE_GONE ? &group->gone
                                              : &listed,
                  wait->cause == CAUSE_ANY_PEER ? TARGET_PEER : TARGET_ABSENT);
    VEC_FREE(listed);
}

// The members of a group that did not call what the thread's process did.
static void add_dissenters(target_vec *targets, const struct job *job,
                           const struct job_group *group, const struct source_state *own)
{
    id_vec listed = {0};
    VEC_EACH (member, group->members) {
        const struct source_state *other = member_collective(member, group->mismatch);
        if (other && !collectives_agree(own, other))
            VEC_PUSH(listed, member->process);
    }
    add_processes(targets, job, &listed, TARGET_ABSENT);
    VEC_FREE(listed);
}

struct target_lists {
    struct map by_cause, collectives; // the second by group and process
    VEC(target_vec) lists;
};

// Many threads wait for the same ranks, so each list is made once.
static const target_vec *shared_targets(struct target_lists *lists, const struct job *job,
                                        const struct rank_wait *wait, uint32_t process)
{
    const struct job_group *group = &job->groups.items[wait->group];
    if (wait->cause == CAUSE_MISMATCH && !map_get(&lists->collectives, key_pair(wait->group, 0))) {
        map_put(&lists->collectives, key_pair(wait->group, 0), 1);
        VEC_EACH (member, group->members)
            if (member_collective(member, group->mismatch))
                map_put(&lists->collectives, key_pair(wait->group, member->process),
                        (uintptr_t)member_collective(member, group->mismatch));
    }
    const struct source_state *own = wait->cause == CAUSE_MISMATCH
                                         ? (const struct source_state *)map_get(
                                               &lists->collectives, key_pair(wait->group, process))
                                         : NULL;
    uint64_t key = key_pair(wait->group, wait->cause) ^
                   (own ? hash_word(hash_bytes(own->name, strlen(own->name)) +
                                    key_pair((uint64_t)own->peer, (uint32_t)own->tag))
                        : 0);
    if (!map_get(&lists->by_cause, key)) {
        target_vec *targets = VEC_ADD(lists->lists);
        map_put(&lists->by_cause, key, lists->lists.count);
        // If each rank calls something else, making all lists would take too long.
        if (own && lists->lists.count * group->members.count < MOST_TARGETS)
            add_dissenters(targets, job, group, own);
        else
            list_targets(targets, job, wait);
    }
    return &lists->lists.items[map_get(&lists->by_cause, key) - 1];
}

static void add_thread_targets(struct target_lists *lists, const struct job *job,
                               const struct job_thread *thread, const struct rank_waits *waits)
{
    struct thread_state *state = thread->state;
    target_vec targets = {0};
    id_vec peers = {0};
    size_t most = MOST_TARGETS / job->processes.count;
    VEC_EACH (wait, waits->items) {
        if (wait->process) {
            VEC_PUSH(peers, wait->process);
            continue;
        }
        if (rank_wait_is_unseen(wait))
            continue;
        const target_vec *shared = shared_targets(lists, job, wait, thread->process);
        for (size_t i = 0; i < shared->count && i < most; i++)
            VEC_PUSH(state->targets, shared->items[i]);
        state->flags |=
            wait->cause == CAUSE_ANY_PEER && waits->items.count == 1 ? STATE_NEEDS_ANY : 0;
        if (shared->count)
            break;
    }
    add_processes(&targets, job, &peers, TARGET_PEER);
    VEC_EACH (target, targets)
        VEC_PUSH(state->targets, *target);
    VEC_FREE(targets);
    VEC_FREE(peers);
}

// No hook has seen a call begin that was open when kymo came, so only the stack tells of it.
static void find_call_on_stack(const struct snapshot *node, struct thread_state *state)
{
    shown_frame_vec frames = {0};
    state_frames(node, state, &frames);
    if (frames.count && module_is_mpi(VEC_LAST(frames).module) &&
        (strncasecmp(VEC_LAST(frames).name, "MPI_", strlen("MPI_")) == 0 ||
         text_after(VEC_LAST(frames).name, "shmem_"))) {
        state->kind = WAIT_MPI;
        state->call = VEC_LAST(frames).name;
    }
    VEC_FREE(frames);
}

void snapshots_add_rank_targets(snapshot_vec *nodes)
{
    SCOPED(job_close) struct job job;
    job_open(&job, nodes);
    SCOPED(open_messages_free) struct open_messages messages;
    open_messages_list(&messages, &job);
    struct rank_waits waits = {0};
    struct target_lists lists = {0};
    for (uint32_t id = 1; id < job.threads.count; id++) {
        struct thread_state *state = job.threads.items[id].state;
        if (state->targets.count)
            continue;
        if (!job.threads.items[id].is_caller && state_computes(state))
            find_call_on_stack(job_process_of(&job, id)->node, state);
        rank_waits_of(&waits, &job, &messages, id);
        add_thread_targets(&lists, &job, &job.threads.items[id], &waits);
    }
    VEC_FREE(waits.items);
    VEC_EACH (list, lists.lists)
        VEC_FREE(*list);
    VEC_FREE(lists.lists);
    map_free(&lists.by_cause);
    map_free(&lists.collectives);
}
