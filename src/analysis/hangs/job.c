#include "analysis/hangs/job.h"

#include "analysis/failures/ending.h"
#include "analysis/summaries/known_function.h"
#include "bare/text.h"

// A scheduler's signal reaches all nodes within this time, and so do their last snapshots.
#define MOST_CANCELLING_NS (60 * NS_PER_S)
// The identities of a channel's messages lie closer together than this.
#define CHANNEL_SPAN (UINT64_C(1) << 32)

static uint64_t pid_key(const struct job *job, const struct snapshot *node, int pid)
{
    return key_pair((uint64_t)(node - job->nodes->items), (uint32_t)pid);
}

uint32_t job_find_process(const struct job *job, const struct snapshot *node, int pid)
{
    return (uint32_t)map_get(&job->processes_by_pid, pid_key(job, node, pid));
}

uint32_t job_find_thread(const struct job *job, const struct snapshot *node, int pid, int tid)
{
    const struct job_process *process = &job->processes.items[job_find_process(job, node, pid)];
    const struct thread_state *state =
        process->thread_count && tid ? snapshot_find(node, pid, tid) : NULL;
    return state ? process->first_thread +
                       (uint32_t)(state - job_state_of(job, process->first_thread))
                 : 0;
}

// Of several processes with one rank, the living one counts.
static uint32_t add_process(struct job *job, struct job_process process)
{
    uint32_t id = (uint32_t)job->processes.count;
    VEC_PUSH(job->processes, process);
    uint64_t key = key_pair(process.ranks, process.rank),
             other = map_get(&job->processes_by_rank, key);
    if (process.ranks && (!other || job->processes.items[other].is_gone))
        map_put(&job->processes_by_rank, key, id);
    return id;
}

// Whether the node's recording had ended when the others had their snapshots taken.
static bool has_ended_before(const struct snapshot *node, const struct snapshot *latest)
{
    if (node->kind != SNAPSHOT_LAST && node->kind != SNAPSHOT_CANCELLED)
        return false;
    return latest->kind == SNAPSHOT_LIVE ||
           (node->kind == SNAPSHOT_LAST && latest->kind != SNAPSHOT_LAST) ||
           node->calendar_ns + MOST_CANCELLING_NS < latest->calendar_ns;
}

static void add_threads(struct job *job, const struct snapshot *node, const struct snapshot *latest)
{
    bool is_gone = has_ended_before(node, latest);
    uint32_t id = 0;
    VEC_EACH (state, node->threads) {
        uint32_t thread = (uint32_t)job->threads.count;
        if (!id || job->processes.items[id].pid != state->pid) {
            const struct track_item *track = track_at(
                node->catalog,
                is_gone && !node->own_catalog ? state->track % track_count(node->catalog) : 0);
            id = add_process(
                job,
                (struct job_process){
                    .node = node,
                    .pid = state->pid,
                    .rank = state->rank,
                    .ranks = state->ranks,
                    .first_thread = thread,
                    .main_thread = is_gone ? 0 : thread,
                    .is_gone = is_gone,
                    .is_unreachable = node->kind == SNAPSHOT_STALE && latest->kind == SNAPSHOT_LIVE,
                    .ending = ending_text(track_at(node->catalog, track->parent))});
            map_put(&job->processes_by_pid, pid_key(job, node, state->pid), id);
        }
        struct job_process *process = &job->processes.items[id];
        if (is_gone)
            continue;
        process->thread_count++;
        process->main_thread = state->tid == state->pid ? thread : process->main_thread;
        VEC_PUSH(job->threads, {.state = state, .process = id});
    }
}

static uint64_t member_key(uint32_t group, int64_t rank)
{
    return key_pair(group, (uint32_t)rank);
}

static struct job_group *add_member(struct job *job, uint32_t process,
                                    const struct source_state *source)
{
    uint32_t id = (uint32_t)map_get(&job->groups_by_id, source->group);
    bool is_channel = source->flags & GROUP_IS_CHANNEL;
    if (!id) {
        map_put(&job->groups_by_id, source->group, id = (uint32_t)job->groups.count);
        VEC_PUSH(job->groups, {.id = source->group,
                               .name = source->text,
                               .size = is_channel ? 2 : (uint32_t)source->tag});
    }
    struct job_group *group = &job->groups.items[id];
    group->flags |= source->flags;
    VEC_PUSH(group->members, {.process = process, .source = source});
    if (!is_channel)
        map_put(&job->processes_by_member, member_key(id, source->peer), process);
    return group;
}

static void add_gone_rank(struct job *job, const struct snapshot *node,
                          const struct source_state *source)
{
    add_process(job, (struct job_process){.node = node,
                                          .pid = source->pid,
                                          .rank = (uint32_t)source->peer,
                                          .ranks = (uint32_t)source->tag,
                                          .is_gone = true,
                                          .ending = ending_text(&(struct track_item){
                                              .ending = source->flags, .status = source->number})});
}

static void add_sources(struct job *job, const struct snapshot *node)
{
    struct group_member *member = NULL; // of the entry before
    VEC_EACH (source, node->sources) {
        uint32_t process = job_find_process(job, node, source->pid),
                 id = job_find_thread(job, node, source->pid, source->tid);
        struct job_thread *thread = id ? &job->threads.items[id] : NULL;
        if (source->kind == SOURCE_COLLECTIVE && member) {
            member->collective_count++;
            job->processes.items[process].has_finalized |= call_ends_job(source->name);
            continue;
        }
        member = NULL;
        if (source->kind == SOURCE_GONE) {
            add_gone_rank(job, node, source);
        } else if (source->kind == SOURCE_MESSAGE) {
            VEC_PUSH(job->messages, source->number);
        } else if (source->kind == SOURCE_GROUP && process) {
            struct job_group *group = add_member(job, process, source);
            member = &VEC_LAST(group->members);
            if (thread && source->flags & GROUP_QUEUES)
                VEC_PUSH(thread->queues, source);
        } else if (source->kind == SOURCE_CALLER && thread) {
            thread->is_caller = true;
            thread->completed_ns = source->since_ns;
        } else if (source->kind == SOURCE_NEED && thread) {
            thread->needs = thread->needs ? thread->needs : source;
            thread->need_count += source == thread->needs + thread->need_count;
        }
    }
}

// Queuing work on a GPU is as good as completing a call.
static void count_queued_calls(struct job_thread *thread)
{
    VEC_EACH (queue, thread->queues) {
        thread->is_caller = true;
        thread->completed_ns = MAX(thread->completed_ns, (*queue)->since_ns);
    }
}

void job_open(struct job *job, const snapshot_vec *nodes)
{
    *job = (struct job){.nodes = nodes};
    VEC_ADD(job->processes);
    VEC_ADD(job->threads);
    VEC_ADD(job->groups);
    const struct snapshot *latest = nodes->items;
    VEC_EACH (node, *nodes)
        if (latest->kind != SNAPSHOT_LIVE &&
            (node->kind == SNAPSHOT_LIVE || node->calendar_ns > latest->calendar_ns))
            latest = node;
    VEC_EACH (node, *nodes)
        add_threads(job, node, latest);
    VEC_EACH (node, *nodes)
        add_sources(job, node);
    VEC_EACH (thread, job->threads)
        count_queued_calls(thread);
    VEC_EACH (process, job->processes) {
        uint32_t id = (uint32_t)(process - job->processes.items);
        if (process->is_gone &&
            map_get(&job->processes_by_rank, key_pair(process->ranks, process->rank)) == id)
            VEC_PUSH(job->gone_ranks, id);
    }
    VEC_SORT(job->messages, number_order);
}

uint32_t job_find_member(const struct job *job, uint32_t asker, uint32_t group, int64_t rank)
{
    uint64_t found = map_get(&job->processes_by_member, member_key(group, rank));
    if (!found && job->groups.items[group].flags & GROUP_IS_WORLD)
        found = map_get(&job->processes_by_rank,
                        key_pair(job->processes.items[asker].ranks, (uint32_t)rank));
    return (uint32_t)found;
}

bool job_has_message(const struct job *job, uint64_t id)
{
    size_t low = 0, high = job->messages.count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (job->messages.items[middle] < id)
            low = middle + 1;
        else
            high = middle;
    }
    return low < job->messages.count && job->messages.items[low] - id < CHANNEL_SPAN;
}

// A group as large as the job has all its ranks, also those that have not got so far as to make it.
static void add_silent_members(const struct job *job, struct job_group *group)
{
    uint32_t ranks = job->processes.items[group->members.items->process].ranks;
    group->size = group->size ? group->size : ranks;
    if (group->size != ranks || group->members.count >= ranks || ranks > 2 * job->processes.count)
        return;
    SCOPED(map_free) struct map present = {0};
    VEC_EACH (member, group->members)
        map_put(&present, job->processes.items[member->process].rank, 1);
    for (uint32_t rank = 0; rank < ranks; rank++) {
        uint64_t process =
            map_get(&present, rank) ? 0 : map_get(&job->processes_by_rank, key_pair(ranks, rank));
        if (process)
            VEC_PUSH(group->members, {.process = (uint32_t)process});
    }
}

const struct source_state *member_collective(const struct group_member *member, uint64_t number)
{
    for (uint32_t i = 1; i <= member->collective_count; i++)
        if (member->source[i].number == number)
            return &member->source[i];
    return NULL;
}

// A function of MPI 4 with large counts matches its twin.
static size_t stem_length(const char *name)
{
    size_t length = strlen(name);
    return length > 2 && text_equal(name + length - 2, "_c") ? length - 2 : length;
}

bool collectives_agree(const struct source_state *a, const struct source_state *b)
{
    return a->peer == b->peer && a->tag == b->tag && stem_length(a->name) == stem_length(b->name) &&
           !memcmp(a->name, b->name, stem_length(a->name));
}

static void find_mismatch(struct job_group *group)
{
    SCOPED(map_free) struct map firsts = {0};
    VEC_EACH (member, group->members) {
        for (uint32_t i = 1; i <= member->collective_count; i++) {
            const struct source_state *own = &member->source[i],
                                      *first = (const struct source_state *)map_get(&firsts,
                                                                                    own->number);
            if (!first)
                map_put(&firsts, own->number, (uintptr_t)own);
            else if (!collectives_agree(first, own) &&
                     (!group->mismatch || own->number < group->mismatch))
                group->mismatch = own->number;
        }
    }
}

const struct job_group *job_settle_group(struct job *job, uint32_t id)
{
    struct job_group *group = &job->groups.items[id];
    if (EXCHANGE(group->is_settled, true) || !group->members.count)
        return group;
    add_silent_members(job, group);
    find_mismatch(group);
    group->least_entered = UINT64_MAX;
    VEC_EACH (member, group->members) {
        uint64_t entered = member->source ? member->source->number : 0;
        if (job->processes.items[member->process].is_gone) {
            VEC_PUSH(group->gone, member->process);
        } else if (entered <= group->least_entered) {
            group->behind.count = entered < group->least_entered ? 0 : group->behind.count;
            group->least_entered = entered;
            VEC_PUSH(group->behind, member->process);
        }
    }
    group->unknown_count = excess(group->size, group->members.count);
    // Nobody knows any longer which groups a rank that has gone was in.
    if (group->unknown_count && !group->gone.count && job->gone_ranks.count) {
        VEC_PUSH(group->gone, *job->gone_ranks.items);
        group->unknown_count--;
    }
    return group;
}

void job_close(struct job *job)
{
    VEC_EACH (thread, job->threads)
        VEC_FREE(thread->queues);
    VEC_EACH (group, job->groups) {
        VEC_FREE(group->members);
        VEC_FREE(group->behind);
        VEC_FREE(group->gone);
    }
    VEC_FREE(job->processes);
    VEC_FREE(job->threads);
    VEC_FREE(job->groups);
    VEC_FREE(job->messages);
    VEC_FREE(job->gone_ranks);
    map_free(&job->processes_by_pid);
    map_free(&job->processes_by_rank);
    map_free(&job->groups_by_id);
    map_free(&job->processes_by_member);
}
